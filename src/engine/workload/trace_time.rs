//! Reads the times and numbers of a trace, however they were written. Pure.

use std::ops::Range;

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde_json::Value;

use crate::engine::records::{field, is_one_of};
use crate::study::TraceUnit;

pub const TIMES: [&str; 3] = ["timestamp_seconds", "timestamp_ms", "timestamp"];
const MOONCAKE: [&str; 4] = ["timestamp", "input_length", "output_length", "hash_ids"];
pub const BAILIAN: [&str; 4] = ["chat_id", "parent_chat_id", "input_length", "output_length"];
const BURST_GPT: [&str; 2] = ["Request tokens", "Response tokens"];
const AZURE: [&str; 2] = ["ContextTokens", "GeneratedTokens"];
/// A spreadsheet counts a date in days since 1900. These are the years 2015 to 2050.
const DAY_NUMBERS: Range<f64> = 42_005.0..54_789.0;

/// What a time that is a bare number counts.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Stated(TraceUnit),
    /// Mooncake's. Many files in seconds have borrowed its names, so a fraction rules it out.
    WholeMilliseconds,
    Days,
    /// The first time was written as a date, so a bare number after it is a mistake.
    Date,
}

pub struct TimeReader {
    given: Option<TraceUnit>,
    /// The unit of a format that is not known.
    pub otherwise: Option<TraceUnit>,
    has_decimal_comma: bool,
    /// Known from the first record on.
    unit: Option<Unit>,
}

impl TimeReader {
    pub fn new(given: Option<TraceUnit>, has_decimal_comma: bool) -> Self {
        Self { given, otherwise: None, has_decimal_comma, unit: given.map(Unit::Stated) }
    }

    /// In seconds from any origin. `name` is one of `TIMES`.
    pub fn read(&mut self, name: &str, value: &Value, record: &Value) -> Result<f64, String> {
        if let Some(seconds) = value.as_str().and_then(date_time) {
            self.unit.get_or_insert(Unit::Date);
            return Ok(seconds);
        }
        let time = number(value, self.has_decimal_comma).ok_or_else(|| {
            let forms = "neither a number nor written as 2024-05-10 18:17:03.979";
            format!(
                "the time {:.60} is {forms}; a number has a point, and no separator of thousands",
                value.to_string()
            )
        })?;
        let named = match name {
            "timestamp_seconds" => Some(TraceUnit::Seconds),
            "timestamp_ms" => Some(TraceUnit::Milliseconds),
            _ => None,
        };
        if named.zip(self.given).is_some_and(|(named, given)| named != given) {
            return Err(format!("trace_unit contradicts the name of the field {name}; leave trace_unit out"));
        }
        self.unit = named
            .map(Unit::Stated)
            .or(self.unit)
            .or_else(|| unit_of_format(record, time).or(self.otherwise.map(Unit::Stated)));
        match self.unit {
            Some(Unit::Stated(TraceUnit::Seconds)) => Ok(time),
            Some(Unit::Stated(TraceUnit::Milliseconds)) => Ok(time / 1000.0),
            Some(Unit::WholeMilliseconds) if time.fract() == 0.0 => Ok(time / 1000.0),
            Some(Unit::Days) => Ok(time * 86_400.0),
            Some(Unit::Date) => Err(format!("the time {value} is a number among dates; write it as a date")),
            _ => Err(format!(
                "the time {value} has no unit; set workload.trace_unit to 'seconds or 'milliseconds, or give --trace-unit"
            )),
        }
    }
}

fn unit_of_format(record: &Value, time: f64) -> Option<Unit> {
    let has = |names: &[&str]| names.iter().all(|name| field(record, &[name]).is_some());
    if has(&BAILIAN) || has(&BURST_GPT) {
        Some(Unit::Stated(TraceUnit::Seconds))
    } else if DAY_NUMBERS.contains(&time) && (time.fract() != 0.0 || has(&AZURE)) {
        Some(Unit::Days)
    } else {
        let is_mooncake = has(&MOONCAKE) && record.as_object()?.keys().all(|name| is_one_of(name, &MOONCAKE));
        is_mooncake.then_some(Unit::WholeMilliseconds)
    }
}

/// `0,25` is a quarter, but `1,250` may be over a thousand, unless the comma is known to be the decimal mark.
pub fn number(value: &Value, has_decimal_comma: bool) -> Option<f64> {
    let Some(text) = value.as_str().map(str::trim) else { return value.as_f64() };
    let with_comma = || {
        let (whole, fraction) = text.split_once(',')?;
        let may_be_thousands = fraction.len() == 3 && whole.len() <= 3 && whole != "0";
        format!("{whole}.{fraction}").parse().ok().filter(|_| has_decimal_comma || !may_be_thousands)
    };
    text.parse().ok().or_else(with_comma).filter(|number: &f64| number.is_finite())
}

fn date_time(text: &str) -> Option<f64> {
    let read = |text: &str| {
        let pieces = Pieces::parse(text).ok()?;
        let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(time).ok()
    };
    // ISO 8601 allows a date without separators, but eight digits alone are a number.
    let text = Some(text.trim()).filter(|text| text.bytes().any(|byte| b"-/T".contains(&byte)))?;
    let tidied = || read(&text.trim_end_matches(" UTC").replace('/', "-").replace(" +", "+"));
    Some(read(text).or_else(tidied)?.as_duration().as_secs_f64())
}
