//! A file as UTF-8 with `\n` line ends, however it was saved, and the number of the current line.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Fault, MOST_RECORD_BYTES};

const HEAD_BYTES: usize = 64 << 10;

pub struct Text {
    reader: BufReader<Box<dyn Read>>,
    line: u64,
}

impl Text {
    /// Also returns the file's beginning, by which to tell its format.
    pub fn open(path: &Path) -> io::Result<(Self, String)> {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not an ordinary file; every attempt must be able to read it anew"));
        }
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?);
        let mut rest = UnixLineEnds { inner: decoded, after_return: false };
        let mut head = Vec::new();
        (&mut rest).take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        let shown = String::from_utf8_lossy(&head).into_owned();
        let whole: Box<dyn Read> = Box::new(Cursor::new(head).chain(rest));
        Ok((Self { reader: BufReader::with_capacity(HEAD_BYTES, whole), line: 1 }, shown))
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// Consumes bytes until `stop` finds, in the next of them, how many more to take.
    pub fn read_until(&mut self, mut stop: impl FnMut(&[u8]) -> Option<usize>) -> Result<String, Fault> {
        let mut bytes = Vec::new();
        loop {
            let buffer = self.reader.fill_buf().map_err(|error| Fault(self.line, error.to_string()))?;
            let end = if buffer.is_empty() { Some(0) } else { stop(buffer) };
            let taken = end.and_then(|end| buffer.get(..end)).unwrap_or(buffer);
            bytes.extend_from_slice(taken);
            let count = taken.len();
            self.reader.consume(count);
            if bytes.len() > MOST_RECORD_BYTES {
                return Err(Fault::too_long(self.line));
            }
            if end.is_some() {
                break;
            }
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = error.as_bytes().get(..error.utf8_error().valid_up_to()).unwrap_or_default();
            not_utf8(self.line + line_ends(valid))
        })?;
        self.line += text.matches('\n').count() as u64;
        Ok(text)
    }

    pub fn read_line(&mut self) -> Result<Option<String>, Fault> {
        let line = self.read_until(|bytes| bytes.iter().position(|&byte| byte == b'\n').map(|at| at + 1))?;
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    /// Skips white space, and shows the byte after it.
    pub fn peek(&mut self) -> Result<Option<u8>, Fault> {
        self.read_until(|bytes| bytes.iter().position(|byte| !byte.is_ascii_whitespace()))?;
        Ok(self.reader.buffer().first().copied())
    }

    /// Consumes the byte that `peek` showed.
    pub fn advance(&mut self) {
        self.reader.consume(1);
    }

    pub fn into_reader(self) -> Box<dyn Read> {
        Box::new(self.reader)
    }
}

pub fn line_ends(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
}

pub fn not_utf8(line: u64) -> Fault {
    Fault(line, "this line is not UTF-8; save the file as UTF-8".into())
}

struct UnixLineEnds<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for UnixLineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.inner.read(buffer)?;
            let bytes = &mut buffer[..count];
            if count == 0 || !(self.after_return || bytes.contains(&b'\r')) {
                return Ok(count);
            }
            let mut kept = 0;
            for at in 0..count {
                let byte = bytes[at];
                if !(self.after_return && byte == b'\n') {
                    bytes[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}
