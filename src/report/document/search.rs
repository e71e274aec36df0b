//! A search in words: how sure its answer is, what it tried, and what it saved.

use super::layout::{ABSENT, Column, Medium, Role, Section, Table};
use super::table::names;
use crate::judge::Standing;
use crate::record::NodeStatus;
use crate::record::text::{counted, duration, list, percent};
use crate::report::analysis::{ChosenRun, Group, Report, SWEEP_CYCLES, SearchSummary};
use crate::study::Condition;

const MOST_GROUPS: usize = 12;
const MOST_STEPS: usize = 100;

fn effort(searched: &SearchSummary) -> String {
    let probes = Some(searched.probes()).filter(|probes| *probes > 0);
    format!(
        "{}{} on {} of {}",
        counted(searched.runs, "run"),
        probes.map(|probes| format!(" ({})", counted(probes, "probe"))).unwrap_or_default(),
        searched.tried(),
        counted(searched.candidates, "candidate")
    )
}

/// Why a search that has not settled has no better answer.
fn unsettled(report: &Report, searched: &SearchSummary, question: &str) -> String {
    let run = report.results.first;
    if !run.history.search_is_over {
        return format!("The search has not ended: {} so far.", effort(searched));
    }
    if searched.has_failed {
        let again = run.command("resume");
        return format!(
            "The search failed after {}: too many runs failed or were spoiled. Mend the cause and use `{again} --retry-failed`.",
            effort(searched)
        );
    }
    let most = run.study.execution.search.unwrap_or_default().max_runs;
    let advice = if searched.runs >= most as usize {
        format!(" To go on, raise max_runs and use `{} --replan`.", run.command("resume"))
    } else {
        String::new()
    };
    format!("After {}, the search cannot tell whether {question}.{advice}", effort(searched))
}

/// The headline of a group that has no winner.
pub fn no_winner(report: &Report, searched: &SearchSummary, within: &str) -> Vec<String> {
    let answer = &report.answer;
    let limits = Condition::join(&answer.limits);
    let has_result = searched.steps.iter().any(|step| answer.summaries[step.config].is_some());
    let probed = searched.leader.filter(|&leader| searched.has_only_probes(&report.results, leader));
    let probed = probed.map(|leader| &report.results.configs[leader].label);
    let probed =
        probed.map(|label| format!("There is no winner{within} yet: {label} leads, on probes alone."));
    let lead = probed.unwrap_or_else(|| match (has_result && !answer.limits.is_empty(), searched.settled) {
        _ if searched.is_read_off && has_result => format!("No point of the front{within} meets {limits}."),
        _ if searched.has_failed => format!("There is no winner{within}."),
        _ if !report.results.first.history.search_is_over => format!("There is no winner{within} yet."),
        (false, _) => format!("There is no result of {}{within}.", answer.reading.title),
        (true, true) => format!("No experiment{within} meets {limits}."),
        (true, false) => format!("No experiment{within} that was run meets {limits}."),
    });
    let basis = match searched.settled {
        true => format!("The search settled on that after {}.", effort(searched)),
        false => unsettled(report, searched, "another would do"),
    };
    [lead, basis].into_iter().chain(drift(report, searched)).collect()
}

/// How sure the winner or the front is, and where its numbers come from.
pub fn assurance(report: &Report, searched: &SearchSummary, best: Option<usize>) -> String {
    let tolerance = percent(report.results.first.study.execution.search.unwrap_or_default().tolerance);
    let (it, claim) = match searched.against {
        Some(_) => ("the front", format!("within {tolerance} of the best at nearly every limit")),
        None => ("it", format!("within {tolerance} of the best")),
    };
    let verdict = match searched.settled {
        true => format!("The search settled on {it}, as {claim}, after {}.", effort(searched)),
        false => unsettled(report, searched, &format!("{it} is {claim}")),
    };
    let source = best.map(|best| match searched.confirming {
        count if count > 0 && searched.leader == Some(best) => {
            format!("Its numbers are from {} alone.", counted(count, "confirming run"))
        }
        _ if searched.is_read_off => "This point is read off it, and has no confirming run.".to_owned(),
        _ => "It has no confirming run, so its numbers may flatter it.".to_owned(),
    });
    Vec::from_iter([Some(verdict), source, drift(report, searched)].into_iter().flatten()).join(" ")
}

fn drift(report: &Report, searched: &SearchSummary) -> Option<String> {
    let (change, title) = (searched.drift?, &report.answer.reading.title);
    Some(format!(
        "The machine drifted: at equal settings, {title} {} by about {:.0}% during the search. The answer is for \
         the machine as it was at the end, and no interval covers that change.",
        if change > 0.0 { "rose" } else { "fell" },
        100.0 * change.abs()
    ))
}

/// For a report that asks something else than the search did, or pools it with other runs.
pub fn other_question(report: &Report) -> Option<String> {
    (report.results.is_searched() && report.answer.groups.iter().all(|group| group.search.is_none())).then(|| {
        "A search chose these runs, and this is not its own answer: an experiment that was never run, or only \
         probed, may be better, and the best of single runs flatters itself."
            .to_owned()
    })
}

pub fn sections(report: &Report, medium: Medium) -> Vec<Section> {
    let section = |group: &Group| {
        let searched = group.search.as_ref()?;
        let title = format!("Search{}", group.within());
        let more = searched.steps.len().checked_sub(MOST_STEPS).filter(|more| *more > 0);
        let more = more
            .map(|more| format!("The first {} are not shown; --format json has all.", counted(more, "run")));
        let lines = [savings(searched), never_run(report, group), more].into_iter().flatten().collect();
        let table =
            (medium != Medium::Latex && !searched.steps.is_empty()).then(|| steps(report, searched, medium));
        Some(Section { title, lines, table })
    };
    report.answer.groups.iter().filter_map(section).take(MOST_GROUPS).collect()
}

fn savings(searched: &SearchSummary) -> Option<String> {
    let took = format!("It took {} and {}.", counted(searched.runs, "run"), duration(searched.seconds));
    let (runs, seconds) = (counted(searched.runs_saved(), "run"), duration(searched.seconds_saved()?));
    Some(match searched.runs_saved() {
        0 => format!("{took} A sweep of {SWEEP_CYCLES} cycles would have taken no more runs."),
        _ => format!(
            "{took} Against a sweep of {SWEEP_CYCLES} cycles that saved {runs}, and at their mean length about {seconds}."
        ),
    })
}

fn never_run(report: &Report, group: &Group) -> Option<String> {
    let configs = group.ranked.iter().map(|&config| &report.results.configs[config]);
    let labels: Vec<&String> =
        configs.filter(|config| config.trials.is_empty()).map(|config| &config.label).collect();
    (!labels.is_empty())
        .then(|| format!("Never run, {}: {}.", counted(labels.len(), "candidate"), list(&labels, 5)))
}

/// What each run measured, in the order of their choice.
fn steps(report: &Report, searched: &SearchSummary, medium: Medium) -> Table {
    let Report { results, answer, .. } = report;
    let first = searched.steps.len().saturating_sub(MOST_STEPS);
    let steps = &searched.steps[first..];
    let mut columns = vec![Column::numbers(
        "run",
        "",
        Role::Key,
        (first + 1..=searched.steps.len()).map(|at| at.to_string()),
    )];
    columns.extend(names(results, &Vec::from_iter(steps.iter().map(|step| step.config)), medium));
    columns.push(Column::text("to", Role::Main, steps.iter().map(|step| step.purpose.name().to_owned())));
    let mut readings = Vec::from_iter((!answer.is_param).then(|| answer.reading.clone()));
    readings.extend(searched.against.as_ref().map(|against| results.reading(against)));
    for limit in &answer.limits {
        if readings.iter().all(|reading| reading.metric != limit.name) {
            readings.push(results.reading(&limit.name));
        }
    }
    for reading in readings {
        let cell = |step: &ChosenRun| {
            step.trial(results).measured(&reading.metric).map_or(ABSENT.into(), |value| reading.number(value))
        };
        columns.push(Column::numbers(&reading.title, &reading.unit, Role::Main, steps.iter().map(cell)));
    }
    let note = |step: &ChosenRun| {
        let trial = step.trial(results);
        let misses =
            |limit: &Condition| trial.measured(&limit.name).is_some_and(|value| !limit.holds_for(value));
        match trial.state.status() {
            _ if trial.standing == Standing::Excluded => "excluded",
            _ if trial.standing == Standing::Spoiled => "spoiled",
            _ if trial.standing == Standing::Overloaded => "overloaded",
            NodeStatus::Completed if answer.limits.iter().any(misses) => "outside",
            NodeStatus::Completed => "",
            status => status.name(),
        }
    };
    columns.push(Column::text("", Role::Main, steps.iter().map(|step| note(step).to_owned())));
    Table::new(columns)
}
