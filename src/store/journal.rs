//! The journal: append-only files of checksummed lines, one file per session.
//!
//! A file's name begins with a number higher than any its writer saw, so files merge without a clock.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::layout::{self, JOURNAL};
use super::{History, Record, Role};

const EXTENSION: &str = "log";

pub struct Journal {
    file: File,
    path: PathBuf,
    /// A failed write may have left half a line, which must stay the last.
    torn: bool,
}

impl Journal {
    pub fn create(run_dir: &Path, role: Role) -> anyhow::Result<Self> {
        let dir = run_dir.join(JOURNAL);
        let create = || {
            layout::create_dir(&dir)?;
            layout::sync_parent(&dir)?;
            let number = files(&dir)?.last().map_or(0, |(number, _)| *number).saturating_add(1);
            let path = dir.join(format!("{number:06}-{role}.{EXTENSION}"));
            let file = File::options().append(true).create_new(true).open(&path)?;
            layout::sync_parent(&path)?;
            io::Result::Ok(Self { file, path, torn: false })
        };
        create().with_context(|| format!("cannot start a journal in {}", dir.display()))
    }

    pub fn is_torn(&self) -> bool {
        self.torn
    }

    pub fn line(record: &Record) -> anyhow::Result<String> {
        let json = serde_json::to_string(record).context("cannot make a line of the journal")?;
        Ok(format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes())))
    }

    pub fn append(&mut self, record: &Record) -> anyhow::Result<()> {
        self.append_lines(&Self::line(record)?)
    }

    /// Returns once they are on disk.
    pub fn append_lines(&mut self, lines: &str) -> anyhow::Result<()> {
        let mut append = || {
            if std::mem::replace(&mut self.torn, true) {
                return Err(io::Error::other("an earlier write failed"));
            }
            self.file.write_all(lines.as_bytes())?;
            self.file.sync_data()?;
            self.torn = false;
            Ok(())
        };
        append().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn files(dir: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let number = path.file_name().and_then(|name| name.to_str()?.split('-').next()?.parse().ok());
        if let Some(number) = number.filter(|_| path.extension().is_some_and(|found| found == EXTENSION)) {
            files.push((number, path));
        }
    }
    files.sort();
    Ok(files)
}

impl History {
    /// For a job that goes on writing: its own session comes last, whichever began since.
    pub fn read(run_dir: &Path, role: Role) -> anyhow::Result<Self> {
        let (mut history, mut own, mut is_own) = (Self::default(), Vec::new(), false);
        let damage = replay(run_dir, |record| {
            if let Record::Opened(session) = &record {
                is_own = session.role == role;
                if is_own || session.role == Role::Whole {
                    own.drain(..).for_each(|record| history.apply(record));
                }
            }
            if is_own { own.push(record) } else { history.apply(record) }
        })?;
        anyhow::ensure!(!own.is_empty(), "{} no longer holds this job's journal", run_dir.display());
        anyhow::ensure!(damage.is_empty(), "the journal is damaged at {}", damage.join(", "));
        own.into_iter().for_each(|record| history.apply(record));
        Ok(history)
    }
}

/// Hands over every record in order, and returns the place of each line that is damaged.
pub(super) fn replay(run_dir: &Path, mut apply: impl FnMut(Record)) -> anyhow::Result<Vec<String>> {
    let dir = run_dir.join(JOURNAL);
    let files = match files(&dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        files => files.with_context(|| format!("cannot read {}", dir.display()))?,
    };
    let mut damage = Vec::new();
    let mut line = Vec::new();
    let mut expected = 1;
    for (file_number, path) in files {
        if file_number > expected {
            damage.push(format!("{}/{expected:06}-main.{EXTENSION} (a missing file)", dir.display()));
        }
        expected = file_number.saturating_add(1);
        let cannot_read = || format!("cannot read {}", path.display());
        let mut reader = BufReader::with_capacity(1 << 16, File::open(&path).with_context(cannot_read)?);
        for number in 1u64.. {
            line.clear();
            reader.read_until(b'\n', &mut line).with_context(cannot_read)?;
            // A line without its end was being written when the writer died.
            if !line.ends_with(b"\n") {
                break;
            }
            match decode(line.trim_ascii(), &path)? {
                Some(record) => apply(record),
                None if line.trim_ascii().is_empty() => {}
                None => damage.push(format!("{}:{number}", path.display())),
            }
        }
    }
    Ok(damage)
}

fn decode(line: &[u8], path: &Path) -> anyhow::Result<Option<Record>> {
    let checked = line.split_at_checked(9).filter(|(checksum, json)| {
        let checksum = str::from_utf8(checksum)
            .ok()
            .and_then(|hex| u32::from_str_radix(hex.strip_suffix(' ')?, 16).ok());
        checksum == Some(crc32fast::hash(json))
    });
    let Some((_, json)) = checked else { return Ok(None) };
    if let Some(session) = json.strip_prefix(br#"{"opened":"#).and_then(|rest| rest.strip_suffix(b"}")) {
        super::check_format_of_document(session, path)?;
    }
    Ok(serde_json::from_slice(json).ok())
}
