//! A recorded workload: when each request arrived, and how long it and its answer were.

use std::path::Path;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::Value;

use crate::engine::records::{Records, field};

const TIMES: [&str; 3] = ["timestamp_seconds", "timestamp_ms", "timestamp"];
const INPUTS: [&str; 3] = ["input_length", "ContextTokens", "input_tokens"];
const OUTPUTS: [&str; 3] = ["output_length", "GeneratedTokens", "output_tokens"];
const MOST_TOKENS: f64 = 10_000_000.0;
const MOST_SECONDS: f64 = 366.0 * 86_400.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    pub line: u64,
    /// After the first arrival.
    pub seconds: f64,
    pub input_tokens: u32,
    pub output_tokens: u32,
}

pub struct Trace {
    records: Records,
    /// The first time and the latest.
    span: Option<(f64, f64)>,
}

impl Trace {
    pub fn open(root: &Path, file: &Path) -> Result<Self> {
        Ok(Self { records: Records::open(root, file, &TIMES)?, span: None })
    }

    pub fn read(&mut self) -> Result<Option<Arrival>> {
        let Some(record) = self.records.read()? else {
            ensure!(self.span.is_some(), "{}: the trace holds no request", self.records.name());
            return Ok(None);
        };
        let arrival = self.arrival(record.line, &record.value);
        arrival.map(Some).map_err(|cause| self.records.fault(record.line, cause))
    }

    fn arrival(&mut self, line: u64, record: &Value) -> Result<Arrival, String> {
        let time = time(record)?;
        let (first, latest) = self.span.unwrap_or((time, time));
        if time < latest {
            return Err("this request arrives before the one above it; sort the trace by time".into());
        }
        if time - first > MOST_SECONDS {
            return Err(
                "this request arrives over a year after the first; check the unit of the times".into()
            );
        }
        self.span = Some((first, time));
        let (input_tokens, output_tokens) = (tokens(record, &INPUTS)?, tokens(record, &OUTPUTS)?);
        Ok(Arrival { line, seconds: time - first, input_tokens, output_tokens })
    }
}

fn required<'v>(record: &'v Value, names: &[&'static str]) -> Result<(&'static str, &'v Value), String> {
    field(record, names).ok_or_else(|| format!("this record has none of the fields {}", names.join(", ")))
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

fn time(record: &Value) -> Result<f64, String> {
    let (name, value) = required(record, &TIMES)?;
    let is_mooncake = || field(record, &["input_length"]).is_some();
    match (name, number(value)) {
        ("timestamp_seconds", Some(seconds)) => Ok(seconds),
        (_, Some(ms)) if name == "timestamp_ms" || is_mooncake() => Ok(ms / 1000.0),
        (_, Some(_)) => {
            Err(format!("the time {value} has no unit; name the field timestamp_seconds or timestamp_ms"))
        }
        (_, None) => value.as_str().and_then(date_time).ok_or_else(|| {
            format!("the time {} is neither a number nor written as 2024-05-10 18:17:03.979", brief(value))
        }),
    }
}

fn date_time(text: &str) -> Option<f64> {
    let text = text.trim().trim_end_matches(" UTC").replace('/', "-");
    let without_zone = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    Some(text.parse::<Timestamp>().ok().or_else(without_zone)?.as_duration().as_secs_f64())
}

/// A request has at least one token each way, whatever was recorded.
fn tokens(record: &Value, names: &[&'static str]) -> Result<u32, String> {
    let (name, value) = required(record, names)?;
    // `1.000` may be one, or a thousand.
    let ambiguous = value.as_str().is_some_and(|text| text.ends_with(".000"));
    match number(value).filter(|count| count.fract() == 0.0 && (0.0..=MOST_TOKENS).contains(count)) {
        Some(count) if !ambiguous => Ok((count as u32).max(1)),
        _ => Err(format!("{name} is {}; it must be a plain whole number up to {MOST_TOKENS}", brief(value))),
    }
}

fn brief(value: &Value) -> String {
    value.to_string().chars().take(60).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, content: &str) -> Result<Vec<(u64, u32, u32)>, String> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(name), content).unwrap();
        let mut trace = Trace::open(dir.path(), name.as_ref()).map_err(|error| error.to_string())?;
        let in_ms = |a: Arrival| ((a.seconds * 1000.0).round() as u64, a.input_tokens, a.output_tokens);
        let arrivals = std::iter::from_fn(|| trace.read().transpose());
        arrivals.map(|arrival| arrival.map(in_ms).map_err(|error| error.to_string())).collect()
    }

    const AZURE: &str = "TIMESTAMP,ContextTokens,GeneratedTokens\n";

    #[test]
    fn each_format_gives_times_from_the_first_request() {
        let mooncake = r#"{"timestamp": 1000, "input_length": 40, "output_length": 7, "hash_ids": [1]}
                          {"timestamp": 1250, "input_length": 9, "output_length": 0}"#;
        for (name, text) in [
            ("t.csv", format!("{AZURE}2023-11-16 23:59:59.9000000,40,7\n2023-11-17 00:00:00.1500000,9,0\n")),
            ("t.csv", format!("{AZURE}2024-05-10 00:00:00+00:00,40,7\n2024-05-10T02:00:00.25+02:00,9.0,1\n")),
            ("t.csv", "Timestamp (seconds);Input tokens;Output tokens\n5;40;7\n5.25;9;1\n".into()),
            ("t.jsonl", mooncake.into()),
        ] {
            assert_eq!(read(name, &text), Ok(vec![(0, 40, 7), (250, 9, 1)]), "{text}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused_by_line() {
        for (row, cause) in [
            ("2023-11-16 09:00:00,4,4", "sort the trace"),
            ("01/12/2023 10:00:00,4,4", "neither a number nor"),
            ("45246.5,4,4", "has no unit"),
            ("2023-11-16 11:00:00,-4,4", "plain whole number"),
            ("2023-11-16 11:00:00,1.000,4", "plain whole number"),
            ("2023-11-16 11:00:00,4", "none of the fields output_length"),
            ("2025-11-16 11:00:00,4,4", "over a year"),
        ] {
            let error = read("t.csv", &format!("{AZURE}2023-11-16 10:00:00,4,4\n{row}\n")).unwrap_err();
            assert!(error.starts_with("t.csv:3: ") && error.contains(cause), "{error}");
        }
    }
}
