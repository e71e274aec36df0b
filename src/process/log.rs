//! Reads the end of a command's log.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

/// The lines in the log's last `count` bytes that hold anything, without colours. A log that cannot be
/// read has none: the failure that it would explain is reported all the same.
pub fn last_lines(log: &Path, count: u64) -> Vec<String> {
    let read = || {
        let (mut file, mut bytes) = (File::open(log)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(count)))?;
        file.take(count).read_to_end(&mut bytes)?;
        io::Result::Ok(bytes)
    };
    let bytes = read().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let plain = console::strip_ansi_codes(&text);
    plain.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).map(String::from).collect()
}
