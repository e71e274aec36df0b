//! What the engine prints, and what that says about a failure.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};

use crate::engine::key::Key;

pub const LOG_FILE: &str = "engine.log";
const SEARCHED_BYTES: u64 = 256 << 10;
const SHOWN_LINES: usize = 8;
const SHOWN_CHARS: usize = 300;
const OUT_OF_MEMORY: [&str; 6] = [
    "out of memory",
    "memoryerror",
    "std::bad_alloc",
    "failed to allocate",
    "cannot allocate memory",
    "no available memory for the cache blocks",
];

pub struct Log {
    path: PathBuf,
    filter: Option<JoinHandle<()>>,
}

impl Log {
    /// Also returns what the engine is to write to: the file, or where there is a key to keep out
    /// of it, a pipe.
    pub fn create(dir: &Path, key: Option<Key>) -> Result<(Self, OwnedFd)> {
        let path = dir.join(LOG_FILE);
        let mut file = File::create(&path).with_context(|| format!("cannot create {LOG_FILE}"))?;
        let Some(key) = key else { return Ok((Self { path, filter: None }, file.into())) };
        let (reader, writer) = io::pipe()?;
        let filter = thread::spawn(move || {
            for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
                let _ = writeln!(file, "{}", key.redact(&String::from_utf8_lossy(&line)));
            }
        });
        Ok((Self { path, filter: Some(filter) }, writer.into()))
    }

    /// Call once the engine has ended.
    pub fn close(self) {
        let _ = self.filter.map(JoinHandle::join);
    }

    pub fn bytes(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |file| file.len())
    }

    fn recent_lines(&self) -> io::Result<Vec<String>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.bytes().saturating_sub(SEARCHED_BYTES)))?;
        let mut bytes = Vec::new();
        file.take(SEARCHED_BYTES).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let plain = console::strip_ansi_codes(&text);
        let lines = plain.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
        Ok(lines.map(|line| line.chars().take(SHOWN_CHARS).collect()).collect())
    }

    pub fn end(&self) -> Vec<String> {
        let mut lines = self.recent_lines().unwrap_or_default();
        lines.split_off(lines.len().saturating_sub(SHOWN_LINES))
    }

    /// The line that says so, which a long traceback may have pushed far from the end.
    pub fn out_of_memory(&self) -> Option<String> {
        let line = self.recent_lines().ok()?.into_iter().rfind(|line| says_out_of_memory(line))?;
        Some(line.trim().to_owned())
    }

    pub fn ends_out_of_memory(&self) -> bool {
        self.end().iter().any(|line| says_out_of_memory(line))
    }
}

fn says_out_of_memory(line: &str) -> bool {
    let line = line.to_lowercase();
    OUT_OF_MEMORY.iter().any(|sign| line.contains(sign))
}
