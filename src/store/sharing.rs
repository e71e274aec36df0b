//! A run as others may see it: without secrets, and without the path of anyone's home.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Definition, RunFolder};
use crate::plan::{experiment_stem, slug, with_new_stem};
use crate::record::secrets::{self, HIDDEN};
use crate::study::replace_secrets;

/// Ordinary text holds a shorter secret by chance.
const SHORTEST_TELLING: usize = 6;

impl RunFolder {
    /// For reports. The result names the same runs and folders, but cannot be run.
    pub fn for_sharing(mut self) -> Self {
        let (mut known, mut stems) = (BTreeSet::new(), HashMap::new());
        let study = Arc::make_mut(&mut self.study);
        for experiment in &mut study.experiments {
            let Some(real) = hide_in(experiment, &mut known) else { continue };
            // An ID begins with the name and the params, and ends in a hash.
            let (stem, label) = (experiment_stem(&real), slug(&experiment.label()));
            if let Some((_, hash)) = stem.rsplit_once('-').filter(|(was, _)| *was != label) {
                stems.insert(stem.clone(), format!("{label}-{hash}"));
            }
        }
        study.setup.iter_mut().chain(&mut study.finish).for_each(|step| drop(hide_in(step, &mut known)));
        hide_in(&mut study.measurement, &mut known);
        hide_in(&mut study.question, &mut known);
        if self.history.nodes.values().any(|state| state.past.is_some()) {
            Definition::earlier_studies(&self.dir).iter_mut().for_each(|old| drop(hide_in(old, &mut known)));
        }

        let renamed = |id: &str| with_new_stem(id, &stems);
        if !stems.is_empty() {
            Arc::make_mut(&mut self.plan).rename(renamed);
            let nodes = std::mem::take(&mut self.history.nodes).into_iter();
            self.history.nodes = nodes.map(|(id, state)| (renamed(&id).unwrap_or(id), state)).collect();
        }
        known.retain(|secret| secret.len() >= SHORTEST_TELLING);
        for outcome in self.history.nodes.values_mut().map(|state| &mut state.outcome) {
            let warnings = outcome.warnings.iter_mut().map(|warning| &mut warning.message);
            for text in warnings.chain(&mut outcome.error) {
                let without = |text: String, secret: &String| text.replace(secret, HIDDEN);
                let named = stems.iter().fold(text.clone(), |text, (real, shown)| text.replace(real, shown));
                *text = without_homes(&known.iter().rev().fold(secrets::hide(&named).into_owned(), without));
            }
        }
        let inputs = std::mem::take(&mut self.history.inputs).into_iter();
        self.history.inputs =
            inputs.map(|(path, hash)| (without_homes(&path.to_string_lossy()).into(), hash)).collect();
        self
    }

    /// The run's folder, for a report.
    pub fn shown_dir(&self) -> String {
        without_homes(&self.dir.to_string_lossy())
    }
}

/// Returns the part as it was, if anything had to be hidden. Adds its secrets to `known`.
fn hide_in<T: Serialize + DeserializeOwned>(part: &mut T, known: &mut BTreeSet<String>) -> Option<T> {
    let mut value = json!(part);
    let mut shown = |field: &str, secret: &str| {
        known.insert(secret.to_owned());
        // Experiments that differ in nothing else must stay apart.
        let tells_apart = field == "name" || field.starts_with("params.");
        if tells_apart { format!("[hidden:{:.4x}]", Sha256::digest(secret)) } else { HIDDEN.into() }
    };
    let has_secret = replace_secrets("", &mut value, &mut shown);
    let hidden = (hide_homes(&mut value) || has_secret).then(|| serde_json::from_value(value).ok())??;
    Some(std::mem::replace(part, hidden))
}

fn hide_homes(value: &mut Value) -> bool {
    match value {
        Value::String(text) if text.contains('/') => {
            let hidden = without_homes(text);
            std::mem::replace(text, hidden) != *text
        }
        Value::Array(items) => items.iter_mut().map(hide_homes).filter(|found| *found).count() > 0,
        Value::Object(fields) => fields.values_mut().map(hide_homes).filter(|found| *found).count() > 0,
        _ => false,
    }
}

/// Writes `~` for this user's home, and for `/home/NAME`, since another user may have made the run.
fn without_homes(text: &str) -> String {
    static HOME: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        std::env::var("HOME").unwrap_or_default().trim_end_matches('/').to_owned()
    });
    let is_in_path = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    let (mut shown, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices('/').filter(|(at, _)| !text[..*at].ends_with(is_in_path)) {
        let own =
            text[at..].strip_prefix(&*HOME).filter(|rest| !HOME.is_empty() && !rest.starts_with(is_in_path));
        let other = || Some(text[at..].strip_prefix("/home/")?.trim_start_matches(is_in_path));
        if let Some(rest) = own.or_else(other).filter(|_| at >= copied) {
            shown.extend([&text[copied..at], "~"]);
            copied = text.len() - rest.len();
        }
    }
    shown + &text[copied..]
}
