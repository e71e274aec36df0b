//! Reads what an attempt left in its folder: metrics, notes and the end of a log.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::{Map, Value};

use crate::process::{METRICS, UNSCORED_METRICS};
use crate::record::{Metrics, Notes, Warning};

const LARGEST_METRICS_BYTES: u64 = 1 << 20;
const MEASURED_BY_LLEM: [&str; 3] = ["wall_seconds", "cpu_seconds", "max_rss_bytes"];
const TAIL_LINES: usize = 10;
const TAIL_BYTES: u64 = 8192;

/// The command's own metrics, with `score`'s over them.
pub fn own_metrics(dir: &Path) -> (Metrics, Option<Warning>) {
    let mut metrics = Metrics::default();
    let faults = [UNSCORED_METRICS, METRICS].map(|name| read_metrics(&dir.join(name), &mut metrics).err());
    let advice = "write one JSON object of numbers to $LLEM_METRICS";
    (
        metrics,
        faults
            .into_iter()
            .flatten()
            .next()
            .map(|fault| Warning::new("bad_metrics", format!("{fault}; {advice}"))),
    )
}

fn read_metrics(path: &Path, metrics: &mut Metrics) -> Result<(), String> {
    let Ok(file) = fs::metadata(path) else { return Ok(()) };
    let shown = path.display();
    if !file.is_file() || file.len() > LARGEST_METRICS_BYTES {
        return Err(format!("{shown} is not a file of at most 1 MiB"));
    }
    let bytes = fs::read(path).map_err(|error| format!("cannot read {shown}: {error}"))?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let mut left_out = Vec::new();
    for object in
        serde_json::Deserializer::from_str(&non_finite_as_null(&text)).into_iter::<Map<String, Value>>()
    {
        let object = object.map_err(|error| format!("{shown}:{}: {error}", error.line()))?;
        flatten("", &object, metrics, &mut left_out);
    }
    left_out.truncate(5);
    if left_out.is_empty() { Ok(()) } else { Err(format!("{shown}: left out {}", left_out.join(", "))) }
}

/// Python writes `NaN` and `Infinity`, which are not JSON; one must not cost the other metrics.
fn non_finite_as_null(text: &str) -> String {
    let nulled =
        |part: &str| part.replace("-Infinity", "null").replace("Infinity", "null").replace("NaN", "null");
    let parts = text
        .split('"')
        .enumerate()
        .map(|(index, part)| if index % 2 == 0 { nulled(part) } else { part.to_owned() });
    parts.collect::<Vec<_>>().join("\"")
}

fn flatten(prefix: &str, object: &Map<String, Value>, metrics: &mut Metrics, left_out: &mut Vec<String>) {
    for (key, value) in object {
        let name = format!("{prefix}{key}");
        match value {
            _ if MEASURED_BY_LLEM.contains(&name.as_str()) => {
                left_out.push(format!("{name} (llem measures it)"))
            }
            Value::Number(number) => metrics.set(&name, number.as_f64()),
            Value::Object(inner) => flatten(&format!("{name}."), inner, metrics, left_out),
            _ => left_out.push(format!("{name:.60} (not a finite number)")),
        }
    }
}

pub fn notes(dir: &Path) -> Notes {
    let bytes = fs::read(dir.join(Notes::FILE)).ok();
    bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// The last lines of a log that hold anything, without colours.
pub fn tail(log: &Path) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = File::open(log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let text = console::strip_ansi_codes(&text);
    let lines: Vec<&str> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
    last.iter().map(|line| format!("{:.400}", line.replace('\t', "    "))).collect()
}

/// Whether a failure may be the disk's and not the command's.
pub fn disk_is_full(dir: &Path) -> bool {
    nix::sys::statvfs::statvfs(dir).is_ok_and(|disk| {
        let free =
            if nix::unistd::geteuid().is_root() { disk.blocks_free() } else { disk.blocks_available() };
        disk.blocks() > 0 && free.saturating_mul(disk.fragment_size()) < 1 << 16
    })
}
