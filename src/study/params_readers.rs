//! Which commands read the params from `LLEM_PARAMS`, as far as their words and the scripts that they name show.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Study;
use super::named::parts;

const LARGEST_SCRIPT_BYTES: u64 = 1 << 20;

/// `cwd` is absolute.
fn reads_params(word: &str, cwd: &Path) -> bool {
    let mentions = |text: &str| text.contains("LLEM_PARAMS");
    let is_small = |path: &PathBuf| {
        path.metadata().is_ok_and(|found| found.is_file() && (1..LARGEST_SCRIPT_BYTES).contains(&found.len()))
    };
    let scripts = parts(word).flat_map(|part| which::which(part).ok().into_iter().chain([cwd.join(part)]));
    mentions(word)
        || scripts
            .filter(is_small)
            .any(|path| std::fs::read_to_string(path).is_ok_and(|text| mentions(&text)))
}

/// Remembers its answers, since a sweep repeats its words.
fn asker(root: &Path) -> impl FnMut(&str, Option<&Path>) -> bool {
    let mut known = HashMap::new();
    move |word, cwd| {
        let key = (word.to_owned(), root.join(cwd.unwrap_or(root)));
        *known.entry(key).or_insert_with_key(|(word, cwd)| reads_params(word, cwd))
    }
}

impl Study {
    pub fn some_command_reads_params(&self, root: &Path) -> bool {
        let mut reads = asker(root);
        self.commands().any(|(words, cwd)| words.iter().any(|word| reads(word, cwd)))
    }

    /// Sets each experiment's `server_reads_params`.
    pub(super) fn note_servers_that_read_params(&mut self, root: &Path) {
        let mut reads = asker(root);
        for each in &mut self.experiments {
            each.server_reads_params = each.own_engine().is_some_and(|engine| {
                let mut words = engine.launcher.iter().chain(&engine.command).chain(&engine.args);
                words.any(|word| reads(word, each.cwd.as_deref()))
            });
        }
    }
}
