//! Writing results and notes without panicking on a closed pipe.

use std::io::{self, BufWriter, Write};

use anyhow::Context;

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
    stream(|out| {
        serde_json::to_writer_pretty(&mut *out, document)?;
        writeln!(out)
    })
}

pub fn warn(line: &str) {
    note(&format!("warning: {line}"));
}
