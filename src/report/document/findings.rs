//! Effects, fronts and checks, in sentences.

use super::{change, contrast, list};
use crate::report::Report;
use crate::report::analysis::{Effect, Findings, Front, Where};
use crate::report::metric::{Reading, decimals_for, fixed};
use crate::report::params::plain;
use crate::stats::Contrast;

const MOST_LEVELS: usize = 6;

pub fn effects(report: &Report, findings: &Findings) -> Vec<String> {
    findings.effects.iter().flat_map(|found| effect(report, found)).collect()
}

fn effect(report: &Report, effect: &Effect) -> Vec<String> {
    let param = &report.results.params[effect.param];
    let (name, reference) = (param.name, plain(param.levels[effect.reference]));
    let line = |(level, found): &(usize, Contrast), note: &str| {
        let doubt = if found.is_clear() == Some(false) { ", not clear" } else { "" };
        let found = contrast(&report.answer.reading, found);
        format!("{name}={} against {reference}: {found}{doubt}{note}", plain(param.levels[*level]))
    };
    let note = if effect.confounded { ", but other params change with it" } else { "" };
    if effect.levels.len() <= MOST_LEVELS {
        return effect.levels.iter().map(|level| line(level, note)).collect();
    }
    let by_value = |a: &&(usize, Contrast), b: &&(usize, Contrast)| a.1.value.total_cmp(&b.1.value);
    let extremes = [
        (effect.levels.iter().min_by(by_value), "lowest"),
        (effect.levels.iter().max_by(by_value), "highest"),
    ];
    let extreme = |(level, end): (Option<_>, _)| {
        Some(line(level?, &format!(", the {end} of {}{note}", effect.levels.len())))
    };
    extremes.into_iter().filter_map(extreme).collect()
}

pub fn fronts(report: &Report, findings: &Findings) -> Vec<String> {
    let line = |front: &Front| {
        let labels: Vec<&String> =
            front.members.iter().map(|&member| &report.results.configs[member].label).collect();
        let (own, other) = (&report.answer.reading.title, &front.reading.title);
        match labels[..] {
            [only] => format!("No trade between {own} and {other}: {only} leads on both."),
            _ => format!("From the best {own} to the best {other}: {}.", list(&labels, 8)),
        }
    };
    findings.fronts.iter().map(line).collect()
}

pub fn checks(report: &Report, findings: &Findings) -> Vec<String> {
    let (reading, checks) = (&report.answer.reading, &findings.checks);
    let trend = |found: &Contrast, cause: &str, span: &str, fix: &str| match found.is_clear() {
        Some(true) => format!("Results drift with {cause}: {} {span}. {fix}", change(reading, found)),
        _ => format!("No clear drift with {cause}: {} {span}.", change(reading, found)),
    };
    let lines = [
        checks.order.map(|found| {
            trend(&found, "run order", "from first run to last", "Try a warm-up or longer gaps.")
        }),
        checks
            .temperature
            .map(|found| trend(&found, "start temperature", "per °C", "Try execution.cool_down.")),
        checks.devices.as_ref().map(|found| places(reading, found, "device")),
        checks.hosts.as_ref().map(|found| places(reading, found, "host")),
    ];
    lines.into_iter().flatten().collect()
}

fn places(reading: &Reading, found: &Where, kind: &str) -> String {
    let count = found.count;
    let (Some(p), [lowest, .., highest]) = (found.p_value, &found.effects[..]) else {
        return format!(
            "The effect of the {count} {kind}s cannot be told from that of the experiments and cycles that ran on \
             them, so it may be part of any difference."
        );
    };
    let verdict = if p < 0.05 {
        format!("The {count} {kind}s differ")
    } else {
        format!("No clear effect of the {count} {kind}s")
    };
    let p = if p < 0.001 { "p < 0.001".to_owned() } else { format!("p = {}", fixed(p, decimals_for(p, 2))) };
    let shown = |(name, effect): &(String, Contrast)| format!("{name} {}", change(reading, effect));
    format!("{verdict} ({p}): against their average, from {} to {}.", shown(lowest), shown(highest))
}
