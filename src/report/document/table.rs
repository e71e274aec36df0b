//! The tables that people read: which columns, and what stands in each cell.

use std::collections::BTreeSet;

use super::columns::{is_commands_own, metrics};
use super::layout::{ABSENT, Cell, Column, DOUBTED, Medium, Role, RowStyle, Table};
use super::legend::{self, Mark, Marks};
use super::ratios::contrasts;
use crate::judge::Standing;
use crate::record::NodeStatus;
use crate::report::analysis::{Answer, Group, Places, Report, Verdict};
use crate::report::config::{Config, Trial};
use crate::report::params::Param;
use crate::report::query::Statistic;
use crate::report::results::Results;
use crate::stats::Summary;

/// Up to so many experiments of an engine, a terminal has room for the intervals of speed and latency.
const FEW: usize = 8;

/// The experiments that get a row, in order. The candidates that a search never ran get none.
pub fn shown<'r>(report: &'r Report) -> impl Iterator<Item = (usize, &'r Group)> {
    report.answer.ranked().filter(|(config, _)| !report.results.configs[*config].trials.is_empty())
}

/// So many rows, shared evenly among the groups; with the legend of the marks that they use.
pub fn leading_rows(report: &Report, medium: Medium, most_rows: usize) -> (Table, Vec<String>) {
    let Report { results, answer, .. } = report;
    let all: Vec<(usize, &Group)> = shown(report).collect();
    let ranks = all.chunk_by(|a, b| std::ptr::eq(a.1, b.1)).flat_map(|group| 0..group.len());
    let mut places = Vec::from_iter(ranks.zip(0..));
    places.sort_unstable();
    let places = BTreeSet::<usize>::from_iter(places.into_iter().take(most_rows).map(|(_, place)| place));
    let rows = Vec::from_iter(places.into_iter().map(|place| all[place]));
    let configs: Vec<usize> = rows.iter().map(|(config, _)| *config).collect();
    let (mut columns, mut marks) = (names(results, &configs, medium), Marks::new());
    let counts = configs.iter().map(|&config| count(answer, &results.configs[config], medium, &mut marks));
    columns.push(Column::numbers("n", "", Role::Main, counts));
    let (beside, after): (Vec<_>, Vec<_>) = metrics(report, medium)
        .into_iter()
        .map(|(name, role)| summarised(report, &configs, &name, role, medium, &mut marks))
        .partition(|column| column.role == Role::Main);
    columns.extend(beside);
    let ratios: Vec<_> = configs.iter().map(|&config| answer.contrasts[config]).collect();
    marks.extend(ratios.iter().flatten().any(|ratio| ratio.ci95.is_some()).then_some(Mark::Brackets));
    let title = if answer.has_baseline() { "vs baseline" } else { "vs best" };
    let ratios = Column::numbers(title, "", Role::Main, contrasts(&answer.reading, &ratios));
    let notes = Column::text("", Role::Main, rows.iter().map(|&(config, group)| note(report, config, group)));
    marks.extend(configs.iter().filter_map(|&config| match answer.verdicts[config] {
        Verdict::Tied => Some(Mark::Tie),
        Verdict::OutsideLimit => Some(Mark::Outside),
        Verdict::Spoiled => Some(Mark::Spoiled),
        _ => None,
    }));
    columns.extend([ratios, notes].into_iter().filter(|column| !column.is_blank()));
    let is_asked = !report.question.columns.is_empty();
    columns.extend(after.into_iter().filter(|column| is_asked || !column.is_blank()));
    let style = |(at, &(config, group)): (usize, &(usize, &Group))| RowStyle {
        is_best: answer.verdicts[config] == Verdict::Best && answer.is_contested(group),
        begins_group: at > 0 && group.ranked.len() > 1 && group.ranked.first() == Some(&config),
    };
    (
        Table { columns, rows: rows.iter().enumerate().map(style).collect() },
        legend::explain(&marks, results.confidence),
    )
}

/// The columns that say which experiment a row is: its label, or its name and a column per param.
pub fn names(results: &Results, configs: &[usize], medium: Medium) -> Vec<Column> {
    const ROOMY_LABEL: usize = 26;
    const WIDEST_PARAMS: usize = 40;
    let each = || configs.iter().map(|&config| &results.configs[config]);
    let label = Column::text("experiment", Role::Key, each().map(|config| config.label.clone()));
    let first_name = results.configs.first().map(|config| &config.experiment.name);
    let names_tell =
        results.configs.iter().any(|config| config.is_named() && Some(&config.experiment.name) != first_name)
            || results.configs.iter().any(Config::is_named) && !results.configs.iter().all(Config::is_named);
    let name =
        |config: &Config| if config.is_named() { config.experiment.name.clone() } else { String::new() };
    let name = names_tell.then(|| Column::text("experiment", Role::Key, each().map(name)));
    let spread: Vec<Column> =
        name.into_iter().chain(results.varying().map(|param| values(param, configs, Role::Key))).collect();
    let (label_width, spread_width) =
        (label.width(), spread.iter().map(|column| column.width() + 2).sum::<usize>());
    // One long text, such as a model's name, can wrap in a column of its own.
    let texts: Vec<usize> = spread.iter().filter(|column| !column.is_numeric).map(Column::width).collect();
    let saved_by_wrapping = if let [only] = texts[..] { only.saturating_sub(ROOMY_LABEL) } else { 0 };
    let is_narrower = label_width > ROOMY_LABEL
        && label_width > spread_width
        && spread_width - saved_by_wrapping < WIDEST_PARAMS;
    if !spread.is_empty() && (medium != Medium::Terminal || is_narrower) { spread } else { vec![label] }
}

fn values(param: &Param, configs: &[usize], role: Role) -> Column {
    let cells = configs
        .iter()
        .map(|&config| param.value_of(config).map_or(ABSENT.into(), |value| param.show(value)).into_owned());
    Column { is_numeric: param.is_numeric(), ..Column::text(param.name, role, cells) }
}

fn summarised(
    report: &Report,
    configs: &[usize],
    name: &str,
    role: Role,
    medium: Medium,
    marks: &mut Marks,
) -> Column {
    let Report { results, answer, question, .. } = report;
    if let Some(param) = results.param(name).filter(|_| !results.metrics.contains(name)) {
        return values(param, configs, role);
    }
    let (metric, statistic) = Statistic::split(name);
    let is_own = metric == answer.reading.metric;
    let summarise = |&at: &usize| match answer.verdicts[at] {
        Verdict::Spoiled => Summary::of(&results.configs[at].spoiled_values(metric), results.confidence)
            .map(|spoiled| Summary { ci95: None, ..spoiled }),
        _ => results.summary(&results.configs[at], metric),
    };
    let summaries: Vec<Option<Summary>> = configs.iter().map(summarise).collect();
    let has_interval = is_own
        || role == Role::Main && answer.is_param
        || medium != Medium::Terminal
        || results.configs.len() <= FEW && results.first.study.has_engine()
        || !question.columns.is_empty();
    let reading = match results.reading(metric) {
        _ if is_own => answer.reading.clone(),
        reading if has_interval => reading.resolving(&summaries),
        reading => reading,
    };
    let with_interval = summaries.iter().flatten().filter(|summary| summary.ci95.is_some());
    for summary in
        with_interval.filter(|_| has_interval && statistic == Statistic::Mean && role != Role::Spare)
    {
        marks.insert(if reading.is_too_wide(summary) { Mark::TooWide } else { Mark::Interval });
    }
    let cell = |summary: &Option<Summary>| {
        let summary = summary.as_ref()?;
        Some(match statistic {
            Statistic::Mean if has_interval => Cell::of(&reading, summary),
            Statistic::Mean => reading.number(summary.mean).into(),
            Statistic::Median => reading.number(summary.median).into(),
            Statistic::Stddev => reading.number(summary.stddev?).into(),
        })
    };
    let title = match statistic {
        // The terminal is where people learn what to give to `--metric`.
        Statistic::Mean if medium == Medium::Terminal && is_commands_own(metric, true) => metric.to_owned(),
        Statistic::Mean => reading.title.clone(),
        Statistic::Median if is_own => "median".to_owned(),
        Statistic::Stddev if is_own => "SD".to_owned(),
        Statistic::Median => format!("{}, median", reading.title),
        Statistic::Stddev => format!("{}, SD", reading.title),
    };
    Column::numbers(
        &title,
        &reading.unit,
        role,
        summaries.iter().map(|summary| cell(summary).unwrap_or_else(Cell::absent)),
    )
}

/// `3`, or `2/3` where not every run counts; marked where a run is in doubt.
fn count(answer: &Answer, config: &Config, medium: Medium, marks: &mut Marks) -> Cell {
    let (counted, asked) = (
        config.values(&answer.reading.metric).len(),
        config.asked().filter(|trial| !trial.chose_winner).count(),
    );
    let is_warned =
        config.trials.iter().any(|trial| trial.counts() && !trial.state.outcome.warnings.is_empty());
    let is_doubted = medium != Medium::Latex && (is_warned || !answer.outliers(config).is_empty());
    marks.extend(
        [is_doubted.then_some(Mark::Doubted), (counted != asked).then_some(Mark::NotAllCounted)]
            .into_iter()
            .flatten(),
    );
    let runs = if counted == asked { counted.to_string() } else { format!("{counted}/{asked}") };
    Cell::new(runs, if is_doubted { DOUBTED } else { "" }.into())
}

fn note(report: &Report, at: usize, group: &Group) -> String {
    let config = &report.results.configs[at];
    let verdict = match report.answer.verdicts[at] {
        Verdict::Best if report.answer.is_contested(group) => "best",
        Verdict::Tied => "tie",
        Verdict::NotShown => "not shown",
        Verdict::OutsideLimit if report.answer.fitness[at].is_overloaded => "overloaded",
        Verdict::OutsideLimit => "outside",
        Verdict::Unreliable => "unreliable",
        Verdict::Spoiled => "spoiled",
        Verdict::Unmeasured if config.trials.iter().any(Trial::counts) => "unmeasured",
        Verdict::Unmeasured if config.with(Standing::Excluded).next().is_some() => "excluded",
        Verdict::Unmeasured => {
            use NodeStatus::{Failed, Interrupted, Pending, Running, Skipped};
            [Failed, Running, Interrupted, Skipped]
                .into_iter()
                .find(|&status| config.count(status) > 0)
                .unwrap_or(Pending)
                .name()
        }
        Verdict::Best | Verdict::Worse | Verdict::Undecided => "",
    };
    match (group.baseline == Some(at), verdict) {
        (true, "") => "baseline".to_owned(),
        (true, verdict) => format!("{verdict}, baseline"),
        (false, verdict) => verdict.to_owned(),
    }
}

pub fn runs(report: &Report, medium: Medium) -> Table {
    let results = &report.results;
    let of_config = |at: usize| results.configs[at].trials.iter().map(move |trial| (at, trial));
    let (configs, trials): (Vec<usize>, Vec<&Trial>) = (0..results.configs.len()).flat_map(of_config).unzip();
    let each = |cell: fn(&Trial) -> String| trials.iter().map(move |trial| cell(trial));
    let mut columns = names(results, &configs, medium);
    if results.runs.len() > 1 && !results.places.contains(&"run") {
        columns.push(Column::numbers("run", "", Role::Key, each(|trial| (trial.source + 1).to_string())));
    }
    columns.push(Column::numbers("cycle", "", Role::Key, each(|trial| trial.cycle.to_string())));
    let status = |trial: &Trial| match trial.standing {
        Standing::Excluded => "excluded".into(),
        Standing::Spoiled => "spoiled".into(),
        _ => trial.state.status().name().to_owned(),
    };
    columns.push(Column::text("status", Role::Main, each(status)));
    for (name, role) in
        metrics(report, medium).into_iter().filter(|(name, _)| Statistic::split(name).1 == Statistic::Mean)
    {
        if let Some(param) = results.param(&name).filter(|_| !results.metrics.contains(name.as_str())) {
            columns.push(values(param, &configs, role));
            continue;
        }
        let reading = if name == report.answer.reading.metric {
            report.answer.reading.clone()
        } else {
            results.reading(&name)
        };
        let cell =
            |trial: &&Trial| trial.metrics.get(&name).map_or(ABSENT.into(), |value| reading.number(value));
        columns.push(Column::numbers(&reading.title, &reading.unit, role, trials.iter().map(cell)));
    }
    let codes = |trial: &Trial| {
        trial.state.outcome.warnings.iter().map(|warning| &*warning.code).collect::<Vec<_>>().join(" ")
    };
    let has_places = Places::devices(results).count() > 1;
    let further = [
        has_places.then(|| {
            Column::text(
                "host",
                Role::Extra,
                each(|trial| trial.state.host.as_deref().unwrap_or_default().into()),
            )
        }),
        has_places.then(|| {
            Column::text("device", Role::Extra, each(|trial| trial.state.device.clone().unwrap_or_default()))
        }),
        Some(Column::text("warnings", Role::Extra, each(codes))),
    ];
    columns.extend(further.into_iter().flatten().filter(|column| !column.is_blank()));
    Table::new(columns)
}
