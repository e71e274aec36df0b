//! The answer, in sentences.

use super::{contrast, list};
use crate::record::{NodeStatus, text};
use crate::report::Report;
use crate::report::analysis::{Group, Verdict};
use crate::report::question::join;
use crate::stats::Summary;

const MOST_GROUPS: usize = 12;

pub fn sentences(report: &Report) -> Vec<Vec<String>> {
    let groups = &report.answer.groups;
    let mut lines: Vec<_> = groups.iter().take(MOST_GROUPS).map(|group| of_group(report, group)).collect();
    if groups.len() > MOST_GROUPS {
        lines.push(vec![format!(
            "The table marks the best of {}.",
            text::counted(groups.len() - MOST_GROUPS, "more group")
        )]);
    }
    lines
}

fn of_group(report: &Report, group: &Group) -> Vec<String> {
    let Report { results, answer, .. } = report;
    let title = &answer.reading.title;
    let within = if group.params.is_empty() { String::new() } else { format!(" for {}", group.label()) };
    let Some((best, summary)) = group.best.and_then(|best| Some((best, answer.summaries[best]?))) else {
        if group.ranked.iter().any(|&config| answer.verdicts[config] == Verdict::OutsideLimit) {
            return vec![format!("No experiment{within} meets {}.", join(&answer.limits))];
        }
        return vec![format!("There is no result of {title}{within}.")];
    };
    let (label, value) = (&results.configs[best].label, answer.reading.summary(&summary));
    let limits =
        if answer.limits.is_empty() { String::new() } else { format!(" with {}", join(&answer.limits)) };
    let lead = if answer.is_contested(group) {
        format!("{} {title}{within}{limits}: {label}, at {value}.", answer.better.superlative())
    } else {
        format!("{label}: {title} {value}{limits}.")
    };
    let further = [
        failures(report, best),
        against_baseline(report, group, best),
        rivals(report, group),
        near_limits(report, best),
    ];
    [lead].into_iter().chain(further.into_iter().flatten()).collect()
}

/// Failed runs stay out of the mean, so an experiment that mostly fails can still lead.
fn failures(report: &Report, best: usize) -> Option<String> {
    let config = &report.results.configs[best];
    let failed = config.count(NodeStatus::Failed);
    let ended = failed + config.count(NodeStatus::Completed);
    (failed > 0).then(|| format!("It failed in {failed} of its {ended} runs."))
}

fn against_baseline(report: &Report, group: &Group, best: usize) -> Option<String> {
    let baseline = group.baseline?;
    let label = &report.results.configs[baseline].label;
    Some(match &report.answer.contrasts[best] {
        Some(found) => {
            format!("Against the baseline, {label}, that is {}.", contrast(&report.answer.reading, found))
        }
        None if baseline == best => "That is the baseline.".to_owned(),
        None => format!("The baseline, {label}, has no result."),
    })
}

fn rivals(report: &Report, group: &Group) -> Option<String> {
    let Report { results, answer, .. } = report;
    let with =
        |verdict| group.ranked.iter().copied().filter(move |&config| answer.verdicts[config] == verdict);
    let label = |config: usize| &results.configs[config].label;
    let (tied, undecided) =
        (with(Verdict::Tied).map(label).collect::<Vec<_>>(), with(Verdict::Undecided).count());
    let mut parts = Vec::new();
    if !tied.is_empty() {
        parts.push(format!("Cannot be told from it: {}.", list(&tied, 5)));
    } else if let Some(next) = with(Verdict::Worse).next() {
        let gap = answer.contrasts[next].filter(|_| !answer.has_baseline());
        let gap = gap.map(|gap| format!(", at {}", contrast(&answer.reading, &gap))).unwrap_or_default();
        parts.push(format!("The next is clearly worse: {}{gap}.", label(next)));
    }
    if undecided > 0 {
        let others = text::counted(undecided, "other");
        parts.push(format!("A single run cannot tell it from {others}: that takes more cycles."));
    }
    (!parts.is_empty()).then(|| parts.join(" "))
}

/// A limit is judged on the mean, which may have met it by luck.
fn near_limits(report: &Report, best: usize) -> Option<String> {
    let Report { results, answer, .. } = report;
    let crossed = answer.limits.iter().filter(|limit| {
        let summary = Summary::of(results.configs[best].values(&limit.name), results.confidence);
        summary
            .and_then(|summary| summary.ci95)
            .is_some_and(|ends| !ends.iter().all(|&end| limit.holds_for(end)))
    });
    let crossed: Vec<_> = crossed.cloned().collect();
    (!crossed.is_empty())
        .then(|| format!("Its mean meets {}, but its interval crosses that limit.", join(&crossed)))
}
