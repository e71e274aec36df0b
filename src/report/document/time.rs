//! Where the time went, in a sentence.

use super::layout::Section;
use crate::record::text;
use crate::report::analysis::{Report, Time};
use crate::study::KeepEngine;

pub fn time(report: &Report) -> Section {
    let (time, runs) = (Time::of(report.results.runs), report.results.runs);
    let total = time.total();
    let starts = match time.engine_starts {
        0 => "start-up".to_owned(),
        count => text::counted(count, "engine start"),
    };
    let parts = [
        ("measuring", time.measure_seconds),
        (starts.as_str(), time.startup_seconds),
        ("warm-up", time.warmup_seconds),
        ("gaps", time.gap_seconds),
        ("baselines", time.baseline_seconds),
        ("other", time.other_seconds),
    ];
    let part = |(name, seconds): (&str, f64)| {
        format!("{name} {} ({:.0}%)", text::duration(seconds), seconds / total * 100.0)
    };
    let parts: Vec<String> = parts.into_iter().filter(|(_, seconds)| *seconds > 0.0).map(part).collect();
    let has_lanes = runs.iter().any(|run| run.nodes().any(|(node, _)| node.lane > 0));
    let summed = if has_lanes { ", summed over lanes" } else { "" };
    let mut lines = Vec::from_iter(
        total.is_normal().then(|| format!("Of {}{summed}: {}.", text::duration(total), parts.join(", "))),
    );
    let study = &report.results.first.study;
    let shares_engine =
        study.experiments.windows(2).any(|pair| pair[0].engine.is_some() && pair[0].engine == pair[1].engine);
    if study.execution.keep_engine == KeepEngine::Run && shares_engine && time.startup_seconds > total / 4.0 {
        lines.push(
            "With execution.keep_engine, experiments that have the same engine share its start.".into(),
        );
    }
    Section::new("Where the time went", lines)
}
