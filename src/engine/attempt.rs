//! The harness's side of an attempt's folder: marks, metrics, notes and signs of progress.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::load::RequestCounts;
use crate::record::{Code, Metrics, Notes, Warning};

pub struct AttemptFiles {
    pub dir: PathBuf,
    pub activity: RequestCounts,
    pub metrics: RefCell<Metrics>,
    pub notes: RefCell<Notes>,
    marks: File,
    metrics_path: PathBuf,
}

impl AttemptFiles {
    pub fn from_env() -> Result<Self> {
        let path =
            |name| std::env::var_os(name).map(PathBuf::from).with_context(|| format!("{name} is not set"));
        let marks = File::options().create(true).append(true).open(path("LLEM_MARKS")?);
        Ok(Self {
            dir: path("LLEM_NODE_DIR")?,
            activity: RequestCounts::default(),
            metrics: RefCell::default(),
            notes: RefCell::default(),
            marks: marks.context("cannot open LLEM_MARKS")?,
            metrics_path: path("LLEM_METRICS")?,
        })
    }

    pub fn mark(&self, phase: &str, from: f64, to: f64) -> Result<()> {
        let lines = format!("begin {phase} {from:.9}\nend {phase} {to:.9}\n");
        (&self.marks).write_all(lines.as_bytes()).context("cannot write a mark")
    }

    pub fn warn(&self, code: Code, message: impl Into<String>) {
        self.notes.borrow_mut().warnings.push(Warning::new(code, message));
    }

    /// A line in the attempt's log, which is also what tells llem that it has not stalled.
    pub fn say(&self, line: &str) {
        let _ = writeln!(std::io::stdout(), "{line}");
    }

    pub fn save(&self) -> Result<()> {
        let notes = serde_json::to_vec(&*self.notes.borrow())?;
        fs::write(self.dir.join(Notes::FILE), notes)
            .with_context(|| format!("cannot write {}", Notes::FILE))?;
        fs::write(&self.metrics_path, serde_json::to_vec(&*self.metrics.borrow())?)
            .context("cannot write the metrics")
    }
}
