//! `fit` and `estimate`: hands the runs that count to `crate::estimate`, and words what comes back.

mod budget;
mod costs;
mod settings;
mod traffic;

use std::io::{self, Write};

use serde_json::Value;

use super::document::{ABSENT, Document, caveats};
use super::{Format, Report, format};
use crate::record::text;
pub use budget::Budget;
pub use costs::Costs;
pub(super) use traffic::Demand;
pub use traffic::{Traffic, read_trace};

const LABEL: &str = "estimate, not a measurement";

/// Labels either form, and adds what a reader must know of the runs.
fn write(
    report: &Report,
    mut document: Document,
    mut json: Value,
    to: Format,
    out: &mut dyn Write,
) -> io::Result<()> {
    document.title = format!("{}: {} ({LABEL})", report.results.first.study.name, document.title);
    document.caveats.splice(..0, caveats(&report.results, &report.choices));
    json["estimate"] = true.into();
    json["simulated"] = report.results.is_simulated().into();
    json["caveats"] = document.caveats.clone().into();
    match to {
        Format::Json => format::json::write_document(&json, out),
        Format::Markdown => format::markdown::write(&document, out),
        _ => format::terminal::write(&document, out),
    }
}

fn percent(share: Option<f64>) -> String {
    share.map_or(ABSENT.into(), |share| format!("{:.1}", 100.0 * share))
}

/// Each sentence once, after the labels that it holds for.
fn by_sentence(said: impl Iterator<Item = (String, String)>, labels: usize) -> Vec<String> {
    let mut sentences: Vec<(String, Vec<String>)> = Vec::new();
    for (label, sentence) in said {
        match sentences.iter_mut().find(|(known, _)| *known == sentence) {
            Some((_, labels)) => labels.push(label),
            None => sentences.push((sentence, vec![label])),
        }
    }
    let line = |(sentence, own): (String, Vec<String>)| {
        if own.len() == labels { sentence } else { format!("{}: {sentence}", text::list(&own, 4)) }
    };
    sentences.into_iter().map(line).collect()
}
