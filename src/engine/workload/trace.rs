//! A recorded workload: when each request arrived, and how long it and its answer were.

use std::path::Path;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::Value;

use super::synthetic::MOST_TOKENS;
use crate::engine::records::{Columns, Records, field, is_one_of};
use crate::study::TraceUnit;

const TIMES: [&str; 3] = ["timestamp_seconds", "timestamp_ms", "timestamp"];
const INPUTS: [&str; 4] = ["input_length", "ContextTokens", "input_tokens", "Request tokens"];
const OUTPUTS: [&str; 4] = ["output_length", "GeneratedTokens", "output_tokens", "Response tokens"];
const MOONCAKE: [&str; 4] = ["timestamp", "input_length", "output_length", "hash_ids"];
const BAILIAN: [&str; 4] = ["chat_id", "parent_chat_id", "input_length", "output_length"];
const BURST_GPT: [&str; 2] = ["Request tokens", "Response tokens"];
const MOST_SECONDS: f64 = 366.0 * 86_400.0;

#[derive(Clone, Debug, PartialEq)]
pub struct TraceRow {
    pub line: u64,
    /// After the first arrival.
    pub seconds: f64,
    pub input_tokens: u32,
    pub output_tokens: u32,
    /// Of the blocks of its prompt, in order.
    pub hash_ids: Vec<String>,
}

pub struct TraceFile {
    records: Records,
    /// The first time and the latest.
    span: Option<(f64, f64)>,
    /// Of a time that is a bare number.
    unit: Option<TraceUnit>,
    /// The unit was neither given nor sure from the format.
    pub is_unit_assumed: bool,
    is_unit_given: bool,
}

impl TraceFile {
    pub fn open(root: &Path, file: &Path, unit: Option<TraceUnit>) -> Result<Self> {
        let records = Records::open(root, file, &Columns { key: &TIMES, others: None })?;
        Ok(Self { records, span: None, unit, is_unit_assumed: false, is_unit_given: unit.is_some() })
    }

    pub fn read(&mut self) -> Result<Option<TraceRow>> {
        let Some(record) = self.records.read()? else {
            ensure!(self.span.is_some(), "{}: the trace holds no request", self.records.name());
            return Ok(None);
        };
        let row = self.row(record.line, &record.value);
        row.map(Some).map_err(|cause| self.records.fault(record.line, cause))
    }

    fn row(&mut self, line: u64, record: &Value) -> Result<TraceRow, String> {
        let time = self.time(record)?;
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
        let hash_ids = field(record, &["hash_ids"]).map(|(_, ids)| hash_ids(ids)).unwrap_or_default();
        Ok(TraceRow { line, seconds: time - first, input_tokens, output_tokens, hash_ids })
    }

    fn time(&mut self, record: &Value) -> Result<f64, String> {
        let (name, value) = required(record, &TIMES)?;
        let Some(number) = number(value) else {
            return value.as_str().and_then(date_time).ok_or_else(|| {
                format!(
                    "the time {} is neither a number nor written as 2024-05-10 18:17:03.979",
                    brief(value)
                )
            });
        };
        let named = match name {
            "timestamp_seconds" => Some(TraceUnit::Seconds),
            "timestamp_ms" => Some(TraceUnit::Milliseconds),
            _ => None,
        };
        if self.is_unit_given && named.is_some() && named != self.unit {
            return Err(format!("trace_unit contradicts the name of the field {name}; leave trace_unit out"));
        }
        let unit = named.or_else(|| self.unit_by_format(record, number)).ok_or_else(|| {
            format!("the time {value} has no unit; set workload.trace_unit to 'seconds or 'milliseconds")
        })?;
        Ok(if unit == TraceUnit::Seconds { number } else { number / 1000.0 })
    }

    /// The first record's fields tell the format. Mooncake's times are whole milliseconds, and many
    /// files in seconds have borrowed its names, so a fraction rules it out.
    fn unit_by_format(&mut self, record: &Value, time: f64) -> Option<TraceUnit> {
        let has = |names: &[&str]| names.iter().all(|name| field(record, &[name]).is_some());
        if self.unit.is_none() && (has(&BAILIAN) || has(&BURST_GPT)) {
            self.unit = Some(TraceUnit::Seconds);
        } else if self.unit.is_none() && has(&MOONCAKE[..3]) && !has(&["chat_id"]) {
            let has_others = record.as_object()?.keys().any(|name| !is_one_of(name, &MOONCAKE));
            (self.unit, self.is_unit_assumed) =
                (Some(TraceUnit::Milliseconds), has_others || !has(&MOONCAKE));
        }
        self.unit.filter(|&unit| self.is_unit_given || unit == TraceUnit::Seconds || time.fract() == 0.0)
    }
}

fn required<'v>(record: &'v Value, names: &[&'static str]) -> Result<(&'static str, &'v Value), String> {
    field(record, names).ok_or_else(|| format!("this record has none of the fields {}", names.join(", ")))
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

/// A list, or a table's cell that spells one.
fn hash_ids(ids: &Value) -> Vec<String> {
    let spelled = ids.as_str().map_or_else(|| ids.to_string(), str::to_owned);
    let separates = |c: char| c.is_whitespace() || "[],;\"'".contains(c);
    spelled.split(separates).filter(|id| !id.is_empty()).map(String::from).collect()
}

fn date_time(text: &str) -> Option<f64> {
    let text = text.trim().trim_end_matches(" UTC").replace('/', "-").replace(" +", "+");
    let without_zone = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    Some(text.parse::<Timestamp>().ok().or_else(without_zone)?.as_duration().as_secs_f64())
}

/// A request has at least one token each way, whatever was recorded.
fn tokens(record: &Value, names: &[&'static str]) -> Result<u32, String> {
    let (name, value) = required(record, names)?;
    // `1.000` may be one, or a thousand.
    let ambiguous = value.as_str().is_some_and(|text| text.ends_with(".000"));
    match number(value).filter(|count| count.fract() == 0.0 && (0.0..=MOST_TOKENS.into()).contains(count)) {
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
        read_in(None, name, content)
    }

    fn read_in(unit: Option<TraceUnit>, name: &str, content: &str) -> Result<Vec<(u64, u32, u32)>, String> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(name), content).unwrap();
        let mut trace =
            TraceFile::open(dir.path(), name.as_ref(), unit).map_err(|error| error.to_string())?;
        let in_ms = |a: TraceRow| ((a.seconds * 1000.0).round() as u64, a.input_tokens, a.output_tokens);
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
            (
                "t.csv",
                "chat_id,parent_chat_id,timestamp,input_length,output_length\n1,-1,2,40,7\n2,1,2.25,9,1"
                    .into(),
            ),
            ("t.csv", "Timestamp,Model,Request tokens,Response tokens\n5,A,40,7\n5.25,B,9,0\n".into()),
        ] {
            assert_eq!(read(name, &text), Ok(vec![(0, 40, 7), (250, 9, 1)]), "{text}");
        }
    }

    #[test]
    fn a_borrowed_name_gives_no_unit() {
        for (more, time) in [(r#""chat_id": 1,"#, "2.5"), (r#""chat_id": 1,"#, "2"), ("", "2.5")] {
            let row =
                |time| format!(r#"{{{more} "timestamp": {time}, "input_length": 9, "output_length": 2}}"#);
            let text = [row("0"), row(time)].join("\n");
            assert!(read("t.jsonl", &text).unwrap_err().contains("set workload.trace_unit"), "{text}");
            assert!(read_in(Some(TraceUnit::Seconds), "t.jsonl", &text).unwrap()[1].0 >= 2000);
        }
        let named = "timestamp_ms,input_tokens,output_tokens\n1,1,1";
        assert!(read_in(Some(TraceUnit::Seconds), "t.csv", named).unwrap_err().contains("contradicts"));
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
