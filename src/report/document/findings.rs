//! Effects, fronts and checks, in sentences and small tables.

use super::doubts::runs_to_tell;
use super::layout::{Column, Medium, Role, Section, Table};
use super::ratios::{change, contrasts};
use super::table::names;
use crate::report::analysis::{Effect, Findings, Front, Report, Where};
use crate::report::reading::{Reading, decimals_for, fixed};
use crate::stats::{Contrast, Scale, Summary};

const MOST_ROWS: usize = 12;

/// At most `MOST_ROWS`, evenly spread and with both ends.
fn sample<T>(items: &[T]) -> Vec<&T> {
    let count = items.len().min(MOST_ROWS);
    (0..count).map(|at| &items[at * (items.len() - 1) / (count - 1).max(1)]).collect()
}

fn sampled(count: usize, what: &str) -> Option<String> {
    (count > MOST_ROWS)
        .then(|| format!("{MOST_ROWS} of the {count} {what} are shown; --format json has all."))
}

pub fn effects(report: &Report, findings: &Findings) -> Section {
    let (params, reading) = (&report.results.params, &report.answer.reading);
    let (mut labels, mut column, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    // A search runs most candidates once, and only those that look good.
    let effects = findings.effects.iter().filter(|_| !report.results.is_searched());
    for Effect { param, reference, levels, confounded, .. } in effects {
        let param = &params[*param];
        let (name, value) = (param.name, |level: usize| param.show(param.levels[level]));
        for (level, found) in sample(levels) {
            labels.push(format!("{name}: {} → {}", value(*reference), value(*level)));
            column.push(Some(*found));
        }
        lines.extend(sampled(levels.len(), &format!("other values of {name}")));
        lines.extend(
            confounded.then(|| format!("Other params change with {name}, so its effect includes theirs.")),
        );
    }
    let doubt = |found: &Contrast| if found.is_clear() == Some(false) { "not clear" } else { "" }.to_owned();
    let table = (!labels.is_empty()).then(|| {
        let doubts = Column::text("", Role::Main, column.iter().flatten().map(doubt));
        let ratios = Column::numbers(&reading.title, "", Role::Main, contrasts(reading, &column));
        Table::new(vec![Column::text("change", Role::Key, labels), ratios, doubts])
    });
    Section { title: "Effect of each param".into(), lines, table }
}

pub fn front(report: &Report, front: &Front, medium: Medium) -> Section {
    let Report { results, answer, .. } = report;
    let within = answer.groups[front.group].within();
    let title = format!("Pareto front of {} and {}{within}", answer.reading.title, front.reading.title);
    if front.members.is_empty() {
        return Section::new(&title, vec!["No experiment is within the limits.".into()]);
    }
    let in_doubt = front.in_doubt(results, answer);
    let doubted = results.labels(&in_doubt, 3);
    let each = in_doubt.iter().chain(&front.members);
    let needed = [&answer.summaries[..], &front.summaries[..]]
        .into_iter()
        .find_map(|summaries| runs_to_tell(each.clone().filter_map(|&config| summaries[config].as_ref())));
    let needed = needed.map(|sentence| format!(" {sentence}")).unwrap_or_default();
    if let [only] = front.members[..] {
        let label = &results.configs[only].label;
        let line = if in_doubt.is_empty() {
            format!("There is no trade: {label} leads on both.")
        } else {
            format!(
                "{label} has the best mean on both, but the runs are too few to rule out a trade with {doubted}.{needed}"
            )
        };
        return Section::new(&title, vec![line]);
    }
    let members: Vec<usize> = sample(&front.members).into_iter().copied().collect();
    let means = |reading: &Reading, summaries: &[Option<Summary>]| {
        let cells = members
            .iter()
            .filter_map(|&member| summaries[member])
            .map(|summary| reading.number(summary.mean));
        Column::numbers(&reading.title, &reading.unit, Role::Main, cells)
    };
    let mut columns = names(results, &members, medium);
    columns.extend([means(&answer.reading, &answer.summaries), means(&front.reading, &front.summaries)]);
    let doubt = (!in_doubt.is_empty()).then(|| {
        format!("The front goes by means. The runs are too few to tell these from a neighbour on both: {doubted}.{needed}")
    });
    let lines = doubt.into_iter().chain(sampled(front.members.len(), "experiments on it")).collect();
    Section { title, lines, table: Some(Table::new(columns)) }
}

pub fn checks(report: &Report, findings: &Findings) -> Section {
    let (reading, checks) = (&report.answer.reading, &findings.checks);
    let trend = |found: &Contrast, cause: &str, span: &str, fix: &str| match found.is_clear() {
        Some(true) => format!("Results drift with {cause}: {} {span}. {fix}", change(reading, found)),
        _ => format!("No clear drift with {cause}: {} {span}.", change(reading, found)),
    };
    let places = [("host", &checks.hosts), ("device", &checks.devices)];
    let places: Vec<(&str, &Where)> =
        places.into_iter().filter_map(|(kind, found)| Some((kind, found.as_ref()?))).collect();
    // An interval this wide rules nothing out.
    let tells = |found: &Contrast| {
        let is_vague = found.scale == Scale::Ratio && found.ci95.is_none_or(|[low, high]| high > 2.0 * low);
        found.is_clear() == Some(true) || !is_vague
    };
    let trends = [
        checks.order.filter(tells).map(|found| {
            trend(&found, "run order", "from first run to last", "Try a warm-up or longer gaps.")
        }),
        checks
            .temperature
            .map(|found| trend(&found, "start temperature", "per °C", "Try execution.cool_down.")),
        checks.life.map(|found| {
            let fix = "Start it more often: see execution.keep_engine.";
            trend(&found, "a server's age", "from its first run to its last", fix)
        }),
        checks.life_is_hidden.then(|| {
            "Each experiment met its server at the same age in every cycle, so drift over a server's life would \
             be part of any difference. Use order = 'shuffle to check for it."
                .to_owned()
        }),
    ];
    let lines =
        trends.into_iter().flatten().chain(places.iter().map(|(kind, found)| place_verdict(kind, found)));
    let rows = places
        .iter()
        .flat_map(|(kind, found)| sample(&found.effects).into_iter().map(move |effect| (kind, effect)));
    let names =
        Column::text("where", Role::Key, rows.clone().map(|(kind, (name, _))| format!("{kind} {name}")));
    let effects = Column::numbers(
        "against the average",
        "",
        Role::Main,
        rows.map(|(_, (_, effect))| change(reading, effect)),
    );
    let table = (!names.cells.is_empty()).then(|| Table::new(vec![names, effects]));
    Section { title: "Checks".into(), lines: lines.collect(), table }
}

fn place_verdict(kind: &str, found: &Where) -> String {
    let count = found.count;
    let Some(p) = found.p_value else {
        return format!(
            "The effect of the {count} {kind}s cannot be told from that of the experiments that ran on them, so it \
             may be part of any difference."
        );
    };
    let verdict = if p < 0.05 {
        format!("The {count} {kind}s differ")
    } else {
        format!("No clear effect of the {count} {kind}s")
    };
    let p = if p < 0.001 { "p < 0.001".to_owned() } else { format!("p = {}", fixed(p, decimals_for(p, 2))) };
    let sampled = sampled(count, &format!("{kind}s")).map(|sentence| format!(" {sentence}"));
    format!("{verdict} ({p}).{}", sampled.unwrap_or_default())
}
