//! Splits a response into server-sent events. Pure.
//!
//! A parser that follows the standard drops every line that is no known field, and that is where some
//! servers put their errors: `error: {…}` from llama.cpp, or bare JSON.

use serde_json::Value;

use super::Fault;
use crate::engine::endpoint::error_in;

const MOST_EVENT_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct EventParser {
    /// A line whose end has not come yet.
    partial: Vec<u8>,
    after_return: bool,
    data: String,
    is_error: bool,
    /// Lines since the last data that were no field of an event.
    stray: String,
}

impl EventParser {
    /// Calls `take` with the data of each event that these bytes complete. Its error is the server's.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        take: &mut impl FnMut(&str) -> Result<(), String>,
    ) -> Result<(), Fault> {
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(is_line_end) {
            let ends_crlf = self.after_return && piece == b"\n";
            self.after_return = piece.ends_with(b"\r");
            match piece.split_last() {
                _ if ends_crlf => {}
                Some((end, line)) if is_line_end(end) && self.partial.is_empty() => {
                    self.take_line(line, take)?
                }
                Some((end, rest)) if is_line_end(end) => {
                    let line = [&std::mem::take(&mut self.partial), rest].concat();
                    self.take_line(&line, take)?;
                }
                _ => self.partial.extend_from_slice(piece),
            }
            if self.partial.len() + self.data.len() + self.stray.len() > MOST_EVENT_BYTES {
                let limit = MOST_EVENT_BYTES >> 20;
                return Err(Fault::new(format!("an event is longer than the limit of {limit} MiB")));
            }
        }
        Ok(())
    }

    /// A last event may lack its blank line.
    pub fn end(&mut self, take: &mut impl FnMut(&str) -> Result<(), String>) -> Result<(), Fault> {
        self.after_return = false;
        self.feed(b"\n\n", take)
    }

    pub fn stray(&self) -> &str {
        &self.stray
    }

    fn take_line(
        &mut self,
        line: &[u8],
        take: &mut impl FnMut(&str) -> Result<(), String>,
    ) -> Result<(), Fault> {
        let not_utf8 = |_| Fault::new("the stream is not UTF-8, or was cut inside a character");
        let line = str::from_utf8(line).map_err(not_utf8)?.trim_start_matches('\u{feff}');
        if line.is_empty() {
            return self.dispatch(take);
        }
        match line.split_once(':').unwrap_or((line, "")) {
            ("data", data) => self.data.extend([data, "\n"]),
            ("event", name) => self.is_error = name.trim() == "error",
            ("error", said) if !matches!(said.trim(), "" | "null") => {
                return Err(reported(error_in(said.as_bytes())));
            }
            ("" | "id" | "retry" | "error", _) => {}
            _ => self.stray.extend([line, "\n"]),
        }
        Ok(())
    }

    fn dispatch(&mut self, take: &mut impl FnMut(&str) -> Result<(), String>) -> Result<(), Fault> {
        if is_error(&self.stray) {
            return Err(reported(error_in(self.stray.as_bytes())));
        }
        if std::mem::take(&mut self.is_error) {
            return Err(reported(error_in(self.data.as_bytes())));
        }
        if !self.data.is_empty() {
            take(&self.data).map_err(reported)?;
            self.data.clear();
            self.stray.clear();
        }
        Ok(())
    }
}

fn is_error(stray: &str) -> bool {
    match stray.trim_start().as_bytes() {
        [] | [b'<', ..] => false,
        [b'{', ..] => serde_json::from_str::<Value>(stray)
            .is_ok_and(|said| ["error", "message", "detail"].iter().any(|&key| !said[key].is_null())),
        _ => stray.to_lowercase().contains("error"),
    }
}

fn reported(said: String) -> Fault {
    Fault::quoting("error in the stream", said)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(stream: &str, piece_bytes: usize) -> Result<Vec<String>, Fault> {
        let (mut events, mut found) = (EventParser::default(), Vec::new());
        let mut take = |data: &str| {
            found.push(data.trim().to_owned());
            Ok(())
        };
        stream.as_bytes().chunks(piece_bytes).try_for_each(|bytes| events.feed(bytes, &mut take))?;
        events.end(&mut take).map(|()| found)
    }

    #[test]
    fn events_are_the_same_however_they_are_framed_or_cut() {
        let stream = "\u{feff}data: é\n\n: ping\n\nevent: chunk\nid: 7\ndata:a\ndata:b\n\ndata: last";
        for (line_end, piece_bytes) in [("\n", 1), ("\n", 99), ("\r\n", 1), ("\r\n", 99), ("\r", 3)] {
            assert_eq!(read(&stream.replace('\n', line_end), piece_bytes).unwrap(), ["é", "a\nb", "last"]);
        }
    }

    #[test]
    fn an_error_is_found_on_any_kind_of_line() {
        for error in [
            "error: {\"message\": \"an error\"}\n\n",
            "error: an error\n",
            "{\"error\": {\"message\": \"an error\"}}\n",
            "{\n \"detail\": \"an error\"\n}\n\n",
            "an error\n",
            "event: error\ndata: {\"error\": \"an error\"}\n\n",
        ] {
            let stream = format!("data: a\n\n{error}data: [DONE]\n\n");
            assert_eq!(read(&stream, 5), Err(Fault::quoting("error in the stream", "an error")), "{error}");
        }
        assert_eq!(
            read(&"x".repeat(3 << 20), 1 << 16),
            Err(Fault::new("an event is longer than the limit of 2 MiB"))
        );
    }
}
