//! The headline: the answer in sentences, with what is clear first and what undermines it beside it.

use super::caveats::SIMULATED;
use super::ratios::contrast;
use super::{doubts, front, search};
use crate::record::text;
use crate::report::analysis::{Findings, Group, Report, Verdict};
use crate::stats::{Contrast, Scale};
use crate::study::Condition;

const MOST_GROUPS: usize = 12;
const MOST_EFFECTS: usize = 2;

/// Paragraphs, each of sentences. The first sentence of each can stand alone.
pub fn headline(report: &Report, findings: &Findings) -> Vec<Vec<String>> {
    let answer = &report.answer;
    let mut paragraphs: Vec<_> =
        answer.groups.iter().take(MOST_GROUPS).map(|group| group_answer(report, group)).collect();
    if answer.groups.len() > MOST_GROUPS {
        let more = text::counted(answer.groups.len() - MOST_GROUPS, "more group");
        paragraphs.push(vec![format!("The table marks the best of {more}.")]);
    }
    paragraphs.insert(0, front::at_equal_speed(report));
    let is_place = |name: &str| report.results.places.contains(&name);
    paragraphs.push(clear_effects(report, findings, is_place));
    if answer.verdicts.contains(&Verdict::Tied) && !report.results.is_searched() {
        let is_undecided = answer.groups.iter().all(|group| !answer.with(group, Verdict::Tied).is_empty());
        let is_free = |name: &str| !is_place(name) && !report.question.by.iter().any(|by| by == name);
        let effects = clear_effects(report, findings, is_free);
        paragraphs.insert(if is_undecided { 0 } else { paragraphs.len() }, effects);
    }
    paragraphs.push(doubts::drift(report, findings));
    paragraphs.retain(|sentences| !sentences.is_empty());
    paragraphs
}

/// The first sentence on each group that has a best. With no question, that takes a rival.
pub fn leaders(report: &Report) -> Vec<String> {
    let (answer, is_asked) = (&report.answer, report.question.metric.is_some());
    let groups = answer.groups.iter().filter(|group| {
        let has_front = group.search.as_ref().is_some_and(|searched| !searched.front.is_empty());
        has_front || (group.best.is_some() && (is_asked || answer.is_contested(group)))
    });
    let label = if report.results.is_simulated() { format!(" From a {SIMULATED}.") } else { String::new() };
    groups
        .filter_map(|group| group_answer(report, group).into_iter().next())
        .map(|lead| lead + &label)
        .collect()
}

/// The largest effect of each wanted param that has a clear one.
fn clear_effects(report: &Report, findings: &Findings, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let Report { results, answer, .. } = report;
    let clearest = findings.effects.iter().filter_map(|effect| {
        let param = &results.params[effect.param];
        let clear = effect.levels.iter().filter(|(_, found)| found.is_clear() == Some(true));
        let size = |found: &Contrast| {
            if found.scale == Scale::Ratio { found.value.ln().abs() } else { found.value.abs() }
        };
        let (level, found) = clear.max_by(|a, b| size(&a.1).total_cmp(&size(&b.1)))?;
        let [value, reference] = [*level, effect.reference].map(|level| param.show(param.levels[level]));
        let (name, title, change) = (param.name, &answer.reading.title, contrast(&answer.reading, found));
        let is_told = !effect.confounded && is_wanted(name);
        is_told.then(|| match found.scale {
            Scale::Ratio => {
                format!("With {name}={value}, {title} is clearly {change} that with {name}={reference}.")
            }
            Scale::Difference => {
                format!("With {name}={value}, {title} clearly differs by {change} from {name}={reference}.")
            }
        })
    });
    clearest.take(MOST_EFFECTS).collect()
}

/// The sentences on one group's winner, or on why it has none.
pub fn group_answer(report: &Report, group: &Group) -> Vec<String> {
    let Report { results, answer, .. } = report;
    let (title, superlative) = (&answer.reading.title, answer.better.superlative());
    let within = group.within();
    let Some((best, summary)) = group.best.and_then(|best| Some((best, answer.summaries[best]?))) else {
        let found = front::headline(report, group).or_else(|| doubts::unlike_tokens(report, group));
        return found.unwrap_or_else(|| without_winner(report, group));
    };
    let (label, value) = (&results.configs[best].label, answer.reading.summary(&summary));
    let limits = if answer.limits.is_empty() {
        String::new()
    } else {
        format!(" with {}", Condition::join(&answer.limits))
    };
    let lead = if answer.is_param {
        let shown = format!("{}={}", answer.reading.metric, summary.mean);
        let value =
            if label.split(' ').any(|pair| pair == shown) { String::new() } else { format!(", at {value}") };
        format!("{superlative} {title}{within}{limits}: {label}{value}.")
    } else if answer.is_all_tied(group) {
        format!("No clear winner in {title}{within}{limits}: {label} ranks first, at {value}.")
    } else if answer.is_contested(group) {
        format!("{superlative} {title}{within}{limits}: {label}, at {value}.")
    } else {
        format!("{label}: {title} {value}{limits}.")
    };
    // These change what the lead means, so they are never parted from it.
    let unequal_work = doubts::unequal_work(report, group, best);
    let may_name_another = unequal_work.is_some();
    let lead = [
        Some(lead),
        group
            .search
            .as_ref()
            .filter(|searched| !searched.settled)
            .map(|_| "That is only the best so far.".to_owned()),
        doubts::limits_not_shown(report, best),
        unequal_work,
    ];
    let further = [
        group.search.as_ref().map(|searched| search::assurance(report, searched, Some(best))),
        doubts::failures(report, best),
        doubts::warnings(report, best),
        against_baseline(report, group, best),
        if answer.is_param {
            beyond(report, group, best)
        } else {
            rivals(report, group).filter(|_| group.search.is_none())
        },
        doubts::too_few_runs(report, group, best),
        doubts::passed_over(report, group, best),
        doubts::spoiled(report, group),
        doubts::unmeasured(report, group),
    ];
    let lead: Vec<String> = lead.into_iter().flatten().collect();
    let mut further: Vec<String> =
        further.into_iter().chain([doubts::ranking(report, group, best)]).flatten().collect();
    // The lead may by now have named another experiment, which "it" does not mean.
    if let Some(first) = further.first_mut().filter(|_| may_name_another) {
        first.insert_str(0, &format!("As for {label}: "));
    }
    [lead.join(" ")].into_iter().chain(further).collect()
}

fn without_winner(report: &Report, group: &Group) -> Vec<String> {
    let (answer, within) = (&report.answer, group.within());
    let (outside, unreliable) =
        (answer.with(group, Verdict::OutsideLimit), answer.with(group, Verdict::Unreliable));
    let is_overloaded = |&config: &usize| answer.fitness[config].is_overloaded;
    let spoiled = doubts::spoiled(report, group);
    let mut sentences = match &group.search {
        Some(searched) if searched.has_failed || searched.leader.is_some() => {
            search::no_winner(report, searched, &within)
        }
        _ if outside.is_empty() && !unreliable.is_empty() => {
            vec![format!(
                "There is no winner{within}: {} failed in half the runs or more.",
                report.results.labels(&unreliable, 5)
            )]
        }
        _ if outside.is_empty() && spoiled.is_some() => {
            vec![format!("There is no winner{within}: no run counts.")]
        }
        Some(searched) => search::no_winner(report, searched, &within),
        None if outside.is_empty() => {
            vec![format!("There is no result of {}{within}.", answer.reading.title)]
        }
        None if outside.iter().all(is_overloaded) => {
            vec![format!("No experiment{within} kept up with its load.")]
        }
        None => vec![format!("No experiment{within} meets {}.", Condition::join(&answer.limits))],
    };
    sentences.extend(spoiled);
    sentences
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
    let answer = &report.answer;
    let (tied, undecided) = (answer.with(group, Verdict::Tied), answer.with(group, Verdict::Undecided).len());
    let mut parts = Vec::new();
    if !tied.is_empty() {
        parts.push(format!("Cannot be told from it: {}.", report.results.labels(&tied, 5)));
    } else if let Some(&next) = answer.with(group, Verdict::Worse).first() {
        let gap = answer.contrasts[next].filter(|_| !answer.has_baseline());
        let gap = gap.map(|gap| format!(", at {}", contrast(&answer.reading, &gap))).unwrap_or_default();
        parts.push(format!("The next is clearly worse: {}{gap}.", report.results.configs[next].label));
    }
    if undecided > 0 {
        let others = text::counted(undecided, "other");
        parts.push(format!("A single run cannot tell it from {others}: that takes more cycles."));
    }
    (!parts.is_empty()).then(|| parts.join(" "))
}

/// Where the metric is a param: what equals the winner, and the nearest better value that was tried.
fn beyond(report: &Report, group: &Group, best: usize) -> Option<String> {
    let Report { results, answer, .. } = report;
    let outside = answer.with(group, Verdict::OutsideLimit);
    let next = outside.iter().rev().find(|&&config| answer.cost(config) < answer.cost(best)).map(|&next| {
        let config = &results.configs[next];
        let missed = answer.limits.iter().find_map(|limit| {
            let mean = config.mean(&limit.name).filter(|&mean| !limit.holds_for(mean))?;
            let reading = results.reading(&limit.name);
            Some(format!(" ({} {})", reading.title, reading.quantity(mean)))
        });
        let missed = missed.or(answer.fitness[next].is_overloaded.then(|| " (overloaded)".into()));
        format!(
            "The next that was run, {}, is outside the limit{}.",
            config.label,
            missed.unwrap_or_default()
        )
    });
    let own = |config: usize| results.configs[config].experiment.params.get(&answer.reading.metric)?.as_f64();
    let is_last = !group
        .ranked
        .iter()
        .filter_map(|&config| own(config))
        .any(|value| Some(answer.better.cost(value)) < answer.cost(best));
    let end = (is_last && !answer.limits.is_empty())
        .then(|| "The study has no value beyond it, so the limit may lie further out.".to_owned());
    let equal = answer.with(group, Verdict::Tied);
    let equal = (!equal.is_empty()).then(|| format!("Equal to it: {}.", results.labels(&equal, 5)));
    [equal, next, end].into_iter().flatten().reduce(|one, other| format!("{one} {other}"))
}
