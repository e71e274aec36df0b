//! A file as UTF-8 with `\n` line ends, however it was saved, and the number of the current line.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::record::{BadRecord, MOST_RECORD_BYTES};

const LEAST_READ_BYTES: usize = 256 << 10;

pub struct Text {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    /// How much of the buffer has been consumed.
    consumed: usize,
    line: u64,
}

impl Text {
    pub fn new(bytes: impl Read + 'static) -> Result<Self, BadRecord> {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let source = Box::new(UnixLineEnds { inner: decoded, after_return: false });
        let mut text = Self { source, buffer: Vec::new(), consumed: 0, line: 1 };
        text.read_more()?;
        Ok(text)
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// What has been read from the file and not yet consumed.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    pub fn consume(&mut self, count: usize) {
        self.line += line_ends(&self.unread()[..count]);
        self.consumed += count;
    }

    /// Doubles what is unread, for a record that goes on past it. False at the end of the file.
    pub fn read_more(&mut self) -> Result<bool, BadRecord> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let room = (MOST_RECORD_BYTES + 1).saturating_sub(self.buffer.len());
        if room == 0 {
            return Err(BadRecord::too_long(self.line));
        }
        let wanted = self.buffer.len().max(LEAST_READ_BYTES).min(room);
        let read = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
        read.map(|count| count > 0)
            .map_err(|error| BadRecord(self.line + line_ends(&self.buffer), error.to_string()))
    }

    pub fn read_line(&mut self) -> Result<Option<String>, BadRecord> {
        let length = loop {
            match self.unread().iter().position(|&byte| byte == b'\n') {
                Some(end) => break end + 1,
                None if self.read_more()? => {}
                None => break self.unread().len(),
            }
        };
        let line = String::from_utf8(self.unread()[..length].to_vec())
            .map_err(|_| BadRecord::not_utf8(self.line))?;
        self.consume(length);
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    /// Skips white space, and shows the byte after it.
    pub fn peek(&mut self) -> Result<Option<u8>, BadRecord> {
        loop {
            self.consume(self.unread().len() - self.unread().trim_ascii_start().len());
            if !self.unread().is_empty() || !self.read_more()? {
                return Ok(self.unread().first().copied());
            }
        }
    }

    pub fn into_reader(self) -> Box<dyn Read> {
        Box::new(Cursor::new(self.unread().to_vec()).chain(self.source))
    }
}

pub fn line_ends(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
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
