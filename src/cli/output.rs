//! Writing results and notes without panicking on a closed pipe.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context;

use crate::record::Refuse;
use crate::refuse;
use crate::store::layout;
pub use crate::ui::note;

/// Writes a result to standard output. A reader that left early (`| head`) is no error.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn print(result: &str) -> anyhow::Result<()> {
    stream(|out| out.write_all(result.as_bytes()))
}

pub fn json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    stream(|out| crate::report::write_document(document, out))
}

/// Writes a result to the file that `--output` names.
pub fn file(
    path: &Path,
    is_script: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    check_spares_runs(path)?;
    let cannot_write = || format!("cannot write {}", path.display());
    let mode = if is_script { 0o777 } else { 0o666 };
    let opened = File::options().write(true).create(true).truncate(true).mode(mode).open(path);
    let mut out = BufWriter::new(opened.with_context(cannot_write).or_refuse()?);
    write(&mut out).and_then(|()| out.flush()).with_context(cannot_write)
}

/// A report may be kept in a run's folder, but never in place of a part of the record.
fn check_spares_runs(path: &Path) -> anyhow::Result<()> {
    let Ok(existing) = path.canonicalize() else { return Ok(()) };
    let is_record = |part: &Path| {
        let is_in_run = part
            .parent()
            .is_some_and(|dir| dir.join(layout::JOURNAL).is_dir() && dir.join(layout::DEFINITION).is_file());
        is_in_run && layout::RECORD.iter().any(|name| part.ends_with(name))
    };
    if existing.ancestors().any(is_record) {
        refuse!("{} is part of a run's record; choose another --output", path.display());
    }
    Ok(())
}

pub fn warn(line: &str) {
    note(&format!("warning: {line}"));
}
