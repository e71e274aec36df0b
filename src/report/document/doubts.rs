//! What undermines a winner, each in a sentence that stands beside it in the headline.

use std::collections::BTreeMap;

use super::ratios::change;
use crate::judge::{LimitCheck, Proof, Standing};
use crate::record::{Code, Effect, NodeStatus, metric, text};
use crate::report::analysis::{Findings, Group, Report, Verdict};
use crate::report::config::Config;
use crate::report::reading::{decimals_for, fixed};
use crate::stats::{self, Contrast, Model, Scale, Summary};
use crate::study::Condition;

/// The precision, or the difference, for which the runs that it takes are given.
const AIM: f64 = 0.1;

/// What the requests of an experiment lack to show that it meets the limits.
fn unshown_limits(report: &Report, config: usize) -> Vec<String> {
    let checks = report.answer.limits.iter().zip(&report.answer.fitness[config].limits);
    let clause = |(limit, check): (&Condition, &Option<LimitCheck>)| {
        let check = check.filter(|check| check.proof != Proof::Shown)?;
        Some(match (check.requests, check.needed) {
            (Some(requests), Some(needed)) => {
                format!(
                    "{limit} is not shown: that takes about {} requests, and it has {requests:.0}",
                    fixed(about(needed), 0)
                )
            }
            (Some(requests), None) => {
                format!("{limit} is not shown: its {requests:.0} requests lie at that limit")
            }
            (None, _) => format!("its mean meets {limit}, but its interval crosses that limit"),
        })
    };
    checks.filter_map(clause).collect()
}

pub fn limits_not_shown(report: &Report, best: usize) -> Option<String> {
    Some(unshown_limits(report, best).join("; "))
        .filter(|text| !text.is_empty())
        .map(|text| format!("But {text}."))
}

/// The best of those that would have won, were they sure to meet the limits or to run at all.
pub fn passed_over(report: &Report, group: &Group, best: usize) -> Option<String> {
    let Report { results, answer, .. } = report;
    let &config = group.ranked.iter().find(|&&config| match answer.verdicts[config] {
        Verdict::Unreliable => answer.cost(config) < answer.cost(best),
        verdict => verdict == Verdict::NotShown,
    })?;
    let why = match answer.verdicts[config] {
        Verdict::NotShown => unshown_limits(report, config).join("; "),
        _ => format!("it {}", failed_runs(&results.configs[config])),
    };
    let (label, value) = (&results.configs[config].label, answer.reading.quantity(answer.mean(config)?));
    Some(format!("{label} reaches {value}, but {why}."))
}

/// The experiments of a group none of whose runs count, with the fix for the commonest cause.
pub fn spoiled(report: &Report, group: &Group) -> Option<String> {
    let Report { results, answer, .. } = report;
    let configs = answer.with(group, Verdict::Spoiled);
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for trial in configs.iter().flat_map(|&config| results.configs[config].with(Standing::Spoiled)) {
        results
            .filter
            .spoilers(&trial.state.outcome.warnings)
            .for_each(|each| *counts.entry(&each.code).or_default() += 1);
    }
    let code = Code::named(counts.into_iter().rev().max_by_key(|(_, count)| *count)?.0)?;
    let labels = results.labels(&configs, 3);
    let fix = match code.effect {
        Effect::SpoilsInPassing => {
            format!("{}; `{} --redo {code}` runs them again", code.fix, results.first.command("resume"))
        }
        _ => code.fix.to_owned(),
    };
    Some(format!("Spoiled by {code}, and not ranked: {labels}. {fix}."))
}

/// A rival that ran well, and lacks only the metric, might have won.
pub fn unmeasured(report: &Report, group: &Group) -> Option<String> {
    let configs =
        report.answer.with(group, Verdict::Unmeasured).into_iter().map(|at| &report.results.configs[at]);
    let labels = Vec::from_iter(configs.filter(|config| config.counted() > 0).map(|config| &config.label));
    let title = &report.answer.reading.title;
    (!labels.is_empty()).then(|| format!("Not ranked, for lack of {title}: {}.", text::list(&labels, 3)))
}

pub fn unlike_tokens(report: &Report, group: &Group) -> Option<Vec<String>> {
    let [leader, rival] = group.unlike_tokens?.map(|config| &report.results.configs[config].label);
    Some(vec![
        format!(
            "No winner in {}{}: the models have different tokenizers.",
            report.answer.reading.title,
            group.within()
        ),
        format!("{leader} leads per token, but takes more tokens than {rival} for the same text."),
        format!("To rank equal work, set output_length = 'natural and ask for {}.", metric::PER_REQUEST),
    ])
}

/// A total over the window favours whichever experiment did the least work in it.
pub fn unequal_work(report: &Report, group: &Group, best: usize) -> Option<String> {
    let Report { results, answer, .. } = report;
    let own = answer.reading.metric.as_str();
    let per_token = match own {
        metric::EDP => metric::EDP_PER_TOKEN,
        metric::ENERGY | metric::NET_ENERGY => metric::PER_TOKEN,
        _ => return None,
    };
    let rivals = group.ranked.iter().filter(|&&config| answer.verdicts[config].is_in_contest());
    let rivals = rivals.map(|&config| &results.configs[config]);
    let tokens = rivals.clone().filter_map(|config| config.mean(metric::OUTPUT_TOKENS));
    let is_unequal = tokens.clone().fold(0.0, f64::max) > 1.05 * tokens.fold(f64::INFINITY, f64::min);
    let cause = match rivals.clone().any(|config| config.has_set_duration()) {
        true => "the load lasts a set time",
        false if is_unequal => "the runs made unequal numbers of tokens",
        false => return None,
    };
    let lowest = rivals
        .filter_map(|config| Some((config, config.mean(per_token)?)))
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let other = lowest.and_then(|(config, lowest)| {
        let ratio = results.configs[best].mean(per_token)? / lowest;
        (ratio > 1.05).then(|| {
            format!(" Per token it is {}× that of {}.", fixed(ratio, decimals_for(ratio, 2)), config.label)
        })
    });
    (own == metric::EDP || other.is_some()).then(|| {
        let other = other.unwrap_or_default();
        format!("But {cause}, so this metric favours whatever does the least work.{other} Use --metric {per_token}.")
    })
}

/// Experiments are ranked on the scale on which they are compared, so a rival can have the better plain mean.
pub fn ranking(report: &Report, group: &Group, best: usize) -> Option<String> {
    let Report { results, answer, .. } = report;
    let mut rivals = group.ranked.iter().filter(|&&config| answer.verdicts[config].is_in_contest());
    let rival = rivals.find(|&&config| answer.cost(config) < answer.cost(best))?;
    let Model { scale, blocks, .. } = answer.model;
    let mean = if scale == Scale::Ratio { "geometric mean" } else { "mean" };
    let adjusted = if blocks.cycles || blocks.places { ", adjusted for when and where each ran" } else { "" };
    (!results.is_searched()).then(|| {
        format!(
            "The ranking is by the {mean}{adjusted}; {} has the better plain mean.",
            results.configs[*rival].label
        )
    })
}

fn failed_runs(config: &Config) -> String {
    let failed = config.with(Standing::Failed).count();
    format!("failed in {failed} of its {} runs", failed + config.count(NodeStatus::Completed))
}

pub fn failures(report: &Report, best: usize) -> Option<String> {
    let config = &report.results.configs[best];
    config.with(Standing::Failed).next().map(|_| format!("It {}.", failed_runs(config)))
}

pub fn warnings(report: &Report, best: usize) -> Option<String> {
    let config = &report.results.configs[best];
    let tally = |code: &str| {
        let warned = config.trials.iter().filter(|trial| {
            trial.counts() && trial.state.outcome.warnings.iter().any(|warning| warning.code == code)
        });
        let count = warned.count();
        (count > 0).then(|| format!("{code} ({count} of {})", config.counted()))
    };
    let each = Vec::from_iter(config.warning_codes().into_iter().filter_map(tally));
    (!each.is_empty()).then(|| format!("Its runs have warnings: {}.", text::list(&each, 3)))
}

/// Rounds up to two digits. The noise is itself estimated from few runs, so more would mean nothing.
fn about(runs: f64) -> f64 {
    let step = 10_f64.powf((runs.log10().floor() - 1.0).max(0.0));
    (runs / step).ceil() * step
}

/// The runs of each of two experiments that show a difference of `AIM` four times in five, if they have fewer.
/// By the normal approximation, with Guenther's allowance for Student's t.
pub fn runs_to_tell<'a>(summaries: impl Iterator<Item = &'a Summary> + Clone) -> Option<String> {
    let squares: Vec<f64> = summaries.clone().filter_map(Summary::noise).map(|noise| noise * noise).collect();
    let runs = about(2.0 * (1.96_f64 + 0.84).powi(2) * stats::mean(&squares)? / (AIM * AIM) + 1.0);
    let fewest = summaries.map(|summary| summary.n).min()?;
    (runs > fewest as f64).then(|| {
        format!(
            "At this noise it takes about {} runs of each to show a difference of {}.",
            fixed(runs, 0),
            text::percent(AIM)
        )
    })
}

pub fn too_few_runs(report: &Report, group: &Group, best: usize) -> Option<String> {
    let (answer, results) = (&report.answer, &report.results);
    if let Some((_, stats::Reliance::Whole)) =
        results.reliance(&results.configs[best], &answer.reading.metric)
    {
        return answer
            .is_all_tied(group)
            .then(|| "More questions could tell them apart, and more runs hardly can.".into());
    }
    let mut summaries = group.ranked.iter().filter_map(|&config| Some((config, answer.summaries[config]?)));
    if let Some((config, summary)) = summaries.find(|(_, summary)| answer.reading.is_too_wide(summary)) {
        let (runs, aim) =
            (fixed(about((1.96 * summary.noise()? / AIM).powi(2) + 2.0), 0), text::percent(AIM));
        let (own, label) = (summary.n, &report.results.configs[config].label);
        let whose =
            if config == best { format!("Its {own} runs") } else { format!("The {own} runs of {label}") };
        return Some(format!("{whose} are too few for an interval: about {runs} would give one of ±{aim}."));
    }
    let rivals = group.ranked.iter().filter(|&&config| answer.verdicts[config] <= Verdict::Tied);
    let needed = runs_to_tell(rivals.filter_map(|&config| answer.summaries[config].as_ref()));
    needed.filter(|_| answer.is_all_tied(group)).map(|needed| format!("The runs are too few. {needed}"))
}

pub fn drift(report: &Report, findings: &Findings) -> Vec<String> {
    let trends = [
        (findings.checks.order, "run order", "from first run to last"),
        (findings.checks.temperature, "start temperature", "per °C"),
        (findings.checks.life, "a server's age", "from its first run to its last"),
    ];
    let sentence = |(found, cause, span): (Option<Contrast>, &str, &str)| {
        let found = found.filter(|found| found.is_clear() == Some(true))?;
        Some(format!(
            "Beware that results drift with {cause}, by {} {span}.",
            change(&report.answer.reading, &found)
        ))
    };
    trends.into_iter().filter_map(sentence).collect()
}
