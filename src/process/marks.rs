//! Reads the lines that a command appends to `LLEM_MARKS`, and stamps them as they arrive.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::protocol::BadMark;
use crate::record::Mark;
use crate::record::phase::MEASURE;
use crate::sys;

const MOST_LINES: usize = 1_000_000;
const LONGEST_LINE: usize = 1024;

pub struct Marks {
    path: PathBuf,
    /// The path by which the user knows the file.
    shown: PathBuf,
    file: File,
    offset: u64,
    partial: Vec<u8>,
    lines: usize,
    marks: Vec<Mark>,
    fault: Option<BadMark>,
}

impl Marks {
    pub fn create(path: PathBuf, shown: PathBuf) -> io::Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(&path)?;
        Ok(Self {
            path,
            shown,
            file,
            offset: 0,
            partial: Vec::new(),
            lines: 0,
            marks: Vec::new(),
            fault: None,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// True if anything had arrived.
    pub fn read(&mut self, now: f64) -> bool {
        let length = self.file.metadata().map_or(self.offset, |file| file.len());
        if length < self.offset {
            self.offset = 0;
            self.complain("the file was replaced; append to it (>>)", true);
        }
        let arrived = length > self.offset;
        let mut chunk = [0; 4096];
        while self.offset < length && self.lines <= MOST_LINES {
            let Ok(count @ 1..) = self.file.read_at(&mut chunk, self.offset) else { break };
            self.offset += count as u64;
            for &byte in &chunk[..count] {
                if byte != b'\n' {
                    self.partial.push(byte);
                }
                if byte == b'\n' || self.partial.len() > LONGEST_LINE {
                    self.take_line(now);
                }
            }
        }
        arrived
    }

    fn take_line(&mut self, now: f64) {
        let line = std::mem::take(&mut self.partial);
        self.lines += 1;
        let line = String::from_utf8_lossy(&line);
        let line = line.trim_start_matches('\u{feff}').trim();
        match parse(line, now) {
            _ if self.lines > MOST_LINES => {
                self.complain(&format!("there are over {MOST_LINES} lines; mark fewer phases"), true)
            }
            Some(mark) => self.marks.push(mark),
            None if line.is_empty() => {}
            None => self.complain(
                &format!(
                    "{:?} is not `begin NAME` or `end NAME`, with an optional time",
                    format!("{line:.60}")
                ),
                line.to_lowercase().contains(MEASURE),
            ),
        }
    }

    fn complain(&mut self, what: &str, may_move_window: bool) {
        let fault =
            || BadMark { fault: format!("{}:{}: {what}", self.shown.display(), self.lines), may_move_window };
        self.fault.get_or_insert_with(fault).may_move_window |= may_move_window;
    }

    /// The marks, and the first fault among them.
    pub fn finish(mut self) -> (Vec<Mark>, Option<BadMark>) {
        let now = sys::monotonic();
        self.read(now);
        self.take_line(now);
        if self.offset == 0 {
            // An empty file that stays does no harm.
            let _ = fs::remove_file(&self.path);
        }
        (self.marks, self.fault)
    }
}

fn parse(line: &str, arrival: f64) -> Option<Mark> {
    let mut words = line.split_whitespace();
    let begins = match words.next()?.to_ascii_lowercase().as_str() {
        "begin" => true,
        "end" => false,
        _ => return None,
    };
    let name = words.next()?.to_owned();
    let at =
        words.next().map_or(Some(arrival), |time| time.parse().ok().filter(|at: &f64| at.is_finite()))?;
    words.next().is_none().then_some(Mark { begins, name, at })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_of_a_long_bad_line_is_quoted() {
        let dir = tempfile::tempdir().unwrap();
        let marks = Marks::create(dir.path().join("m"), "m".into()).unwrap();
        fs::write(marks.path(), "x".repeat(500)).unwrap();
        let fault = marks.finish().1.unwrap().fault;
        assert!(fault.starts_with(&format!("m:1: \"{}\" is not", "x".repeat(60))), "{fault}");
    }
}
