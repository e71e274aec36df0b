//! A run's part of the engine's log, and what it says about a failure.

use std::fs;
use std::path::{Path, PathBuf};

use crate::process::{last_lines, says_out_of_memory};

pub const LOG_FILE: &str = "engine.log";
const SEARCHED_BYTES: u64 = 256 << 10;
const SHOWN_LINES: usize = 8;
const SHOWN_CHARS: usize = 300;
/// In lower case, the words of errors that an engine's processes raise because another has already failed.
const CONSEQUENCES: [&str; 16] = [
    "initialization failed",
    "failed to start",
    "root cause",
    "stack trace",
    "see above",
    "logs above",
    "enginedeaderror",
    "is dead",
    "died",
    "unexpectedly",
    "eoferror",
    "brokenpipeerror",
    "connectionreseterror",
    "cancellederror",
    "childfailederror",
    "calledprocesserror",
];

pub struct Log(PathBuf);

pub enum Cause {
    OutOfMemory(String),
    Error(String),
}

impl Log {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn bytes(&self) -> u64 {
        fs::metadata(&self.0).map_or(0, |file| file.len())
    }

    fn recent_lines(&self) -> Vec<String> {
        last_lines(&self.0, SEARCHED_BYTES).iter().map(|line| format!("{line:.SHOWN_CHARS$}")).collect()
    }

    pub fn end(&self) -> Vec<String> {
        let mut lines = self.recent_lines();
        lines.split_off(lines.len().saturating_sub(SHOWN_LINES))
    }

    /// The line that says what went wrong, which tracebacks may have pushed far from the end.
    pub fn cause(&self) -> Option<Cause> {
        cause_in(&self.recent_lines())
    }
}

/// The last of the two kinds counts, since an engine gets over some errors and goes on.
fn cause_in(lines: &[String]) -> Option<Cause> {
    lines.iter().rev().find_map(|line| {
        let exception = exception_in(line);
        if says_out_of_memory(line) {
            Some(Cause::OutOfMemory(exception.unwrap_or(line).trim().to_owned()))
        } else {
            let is_cause =
                |text: &&str| !CONSEQUENCES.iter().any(|words| text.to_lowercase().contains(words));
            exception.filter(is_cause).map(|text| Cause::Error(text.trim().to_owned()))
        }
    })
}

/// `ValueError: …`, without what a logger has put before it.
fn exception_in(line: &str) -> Option<&str> {
    let name_ends = ["Error: ", "Exception: "].iter().filter_map(|end| line.find(end)).min()?;
    let before = line[..name_ends].trim_end_matches(|c: char| c.is_alphanumeric() || "._".contains(c));
    let is_remark = ["warn", "info", "debug"].iter().any(|level| before.to_lowercase().contains(level));
    (!is_remark).then(|| &line[before.len()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(log: &str) -> Option<String> {
        cause_in(&log.lines().map(String::from).collect::<Vec<_>>()).map(|cause| match cause {
            Cause::OutOfMemory(line) => format!("memory: {line}"),
            Cause::Error(line) => line,
        })
    }

    #[test]
    fn the_cause_is_neither_an_error_got_over_nor_a_consequence() {
        let log = "ImportError: no flash attention\n\
                   (Core pid=7) ERROR 01-02 [core.py:9] ValueError: max_model_len is too long\n\
                   WARNING 01-02 shutting down after RuntimeError: closed\n\
                   (Api pid=5) RuntimeError: Engine core initialization failed. See root cause above.";
        assert_eq!(cause(log).unwrap(), "ValueError: max_model_len is too long");
        assert_eq!(
            cause("x torch.OutOfMemoryError: 2 GiB\nEOFError: ").unwrap(),
            "memory: torch.OutOfMemoryError: 2 GiB"
        );
        assert_eq!(cause("lower it to avoid out of memory\nexiting"), None);
    }
}
