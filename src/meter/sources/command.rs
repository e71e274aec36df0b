//! An outside meter that is a command, which prints one reading in watts per line.

use std::io::{ErrorKind, Read};

use crate::meter::method::lower_median;
use crate::meter::sensor::{Fault, Reading, Sensor, Wanted};
use crate::sys;

const LONGEST_LINE: usize = 256;
const CHUNK_BYTES: usize = 4096;

pub struct Lines<R> {
    output: R,
    line: Vec<u8>,
    ended: bool,
}

impl<R> Lines<R> {
    pub fn new(output: R) -> Self {
        Self { output, line: Vec::new(), ended: false }
    }

    fn parse(&mut self, bytes: &[u8]) -> Vec<Result<f64, Fault>> {
        let mut readings = Vec::new();
        for &byte in bytes {
            if matches!(byte, b'\n' | b'\r') {
                readings.extend(watts(&self.line));
                self.line.clear();
            } else if self.line.len() < LONGEST_LINE {
                self.line.push(byte);
            }
        }
        readings
    }
}

/// None for a blank line.
fn watts(line: &[u8]) -> Option<Result<f64, Fault>> {
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(line);
    let text = text.trim().to_lowercase();
    let number = ["watts", "w"].iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(&text);
    // A comma before three digits may mark thousands; any other is a decimal comma.
    let is_decimal = number.trim().split_once(',').is_some_and(|(_, digits)| digits.len() != 3);
    let number = if is_decimal { number.replace(',', ".") } else { number.to_owned() };
    let watts = number.trim().parse().ok().filter(|&watts: &f64| watts > 0.0 && line.len() < LONGEST_LINE);
    (!text.is_empty()).then(|| watts.ok_or(Fault::Nonsense))
}

impl<R: Read + Send> Sensor for Lines<R> {
    /// Lines that arrive together cannot be told apart in time, and count as one reading: their median.
    fn read(&mut self, _: Wanted) -> Reading {
        let mut chunk = [0; CHUNK_BYTES];
        let watts = loop {
            let length = match self.output.read(&mut chunk) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Ok(length @ 1..) => length,
                _ => {
                    self.ended = true;
                    break Err(Fault::Failed);
                }
            };
            let readings = self.parse(&chunk[..length]);
            // Output that never ends a line must not keep this loop spinning.
            if !readings.is_empty() || length == CHUNK_BYTES {
                break lower_median(readings.into_iter().flatten()).ok_or(Fault::Nonsense);
            }
        };
        Reading { watts, ..Reading::empty(sys::monotonic()) }
    }

    fn has_ended(&self) -> bool {
        self.ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_may_be_spelled_as_meters_do() {
        let readings = Lines::new(()).parse("\u{feff}12.5\r\n\n  13 W\n1.4e1 Watts\r+15,0\n16".as_bytes());
        assert_eq!(readings, [Ok(12.5), Ok(13.0), Ok(14.0), Ok(15.0)]);
    }

    #[test]
    fn anything_else_is_nonsense_and_not_a_guess() {
        let long = "1".repeat(1000);
        for line in ["1,234", "1,234.5", "1,2,3", "12 mW", "watts", "nan", "-3", "0", "1700000000 42", &long]
        {
            assert_eq!(
                Lines::new(()).parse(format!("{line}\n").as_bytes()),
                [Err(Fault::Nonsense)],
                "{line}"
            );
        }
    }
}
