//! The figures of `fit` and `estimate`.

use std::iter::empty;

use crate::estimate::{HOUR, Kind};
use crate::refuse;
use crate::report::estimates::Demand;
use crate::report::figure::axis::Axis;
use crate::report::figure::chart::Chart;
use crate::report::figure::sheet::Figure;
use crate::report::figure::style::{GREY, PALETTE, Point, Shape, Style};
use crate::report::{Budget, Costs};

const HEIGHT: f64 = 110.0;
const ESTIMATE: &str = "Estimates, not measurements.";

/// The costs of tokens against the batch, and held-out predictions against their measurements.
pub fn fit(costs: &Costs, width: f64) -> anyhow::Result<Figure> {
    let mut charts = Vec::new();
    for (kind, name) in [(Kind::Output, "output"), (Kind::Input, "input")] {
        let known: Vec<_> =
            costs.models.iter().filter_map(|it| Some((it, it.batch?, it.cost(kind)?))).collect();
        let reading = costs.reading(known.iter().map(|(.., cost)| cost.value));
        let values: Vec<f64> = known.iter().map(|(.., cost)| reading.scaled(cost.value)).collect();
        let ends = known.iter().filter_map(|(.., cost)| cost.ci95).flatten().map(|end| reading.scaled(end));
        let y = Axis::fitting(format!("per {name} token ({})", reading.unit), &values, ends);
        let x =
            Axis::fitting("batch".into(), &Vec::from_iter(known.iter().map(|(_, batch, _)| *batch)), empty());
        let mut chart = Chart::new([width, HEIGHT], x, y);
        for ((model, batch, cost), value) in known.iter().zip(&values) {
            let style = Style::nth(model.setting);
            chart.intervals(
                cost.ci95.map(|ends| ends.map(|end| [*batch, reading.scaled(end)])).as_slice(),
                style.1,
                1.0,
            );
            chart.mark([*batch, *value], style, 0.8, &model.label);
        }
        charts.extend((!known.is_empty()).then_some(chart));
    }
    let pairs =
        || costs.models.iter().flat_map(|model| model.held_out.iter().map(move |pair| (model, *pair)));
    let reading = costs.reading(pairs().map(|(_, [measured, _])| measured));
    let point =
        |[measured, predicted]: [f64; 2]| [reading.scaled(measured), 100.0 * (predicted / measured - 1.0)];
    let totals: Vec<f64> = pairs().map(|(_, pair)| point(pair)[0]).collect();
    let x = Axis::fitting(format!("measured {}", reading.heading()), &totals, empty());
    let y = Axis::linear(
        "held-out error (%)".into(),
        pairs().flat_map(|(_, pair)| [point(pair)[1], -point(pair)[1]]),
    );
    let mut chart = Chart::new([width, HEIGHT], x, y);
    chart.lines([[[f64::MIN, 0.0], [f64::MAX, 0.0]]], GREY, 1.0);
    pairs().for_each(|(model, pair)| chart.mark(point(pair), Style::nth(model.setting), 0.6, &model.label));
    charts.extend(pairs().next().map(|_| chart));
    let Some(last) = charts.last_mut() else {
        refuse!("the runs tell too little to draw; `llem fit` says why")
    };
    for model in costs.models.iter().filter(|_| costs.models.iter().any(|model| model.setting > 0)) {
        last.key(Style::nth(model.setting), &model.setting_label);
    }
    last.notes.push(ESTIMATE.into());
    let caption = format!(
        "Estimated {} per token, with 95% intervals, and the error on each experiment when it is held out.",
        costs.metric
    );
    Ok(Figure::new(costs.report, width, &caption, &charts))
}

/// The trace's load and lengths, and the fleet of the cheapest setting, through time.
pub fn budget(budget: &Budget, width: f64) -> anyhow::Result<Figure> {
    let with_total = || budget.settings.iter().find(|priced| !priced.timeline.is_empty());
    let Some(priced) = budget.best().map(|(at, _)| &budget.settings[at]).or_else(with_total) else {
        refuse!("no setting has a total to draw; `llem estimate` says why")
    };
    let end = budget.demand.last().map_or(0.0, |last| last.start_seconds + last.seconds);
    let (unit, per_unit) = if end > 2.0 * HOUR { ("hours", HOUR) } else { ("minutes", 60.0) };
    let stairs = |value: &dyn Fn(usize) -> Option<f64>| -> Vec<Point> {
        let step = |(at, demand): (usize, &Demand)| {
            let value = value(at).filter(|value| value.is_finite())?;
            Some([0.0, demand.seconds].map(|after| [(demand.start_seconds + after) / per_unit, value]))
        };
        budget.demand.iter().enumerate().filter_map(step).flatten().collect()
    };
    let (demand, fleet) = (&budget.demand, &priced.timeline);
    let panels = [
        (
            "requests/s",
            vec![
                ("mean", stairs(&|at| Some(demand[at].requests / demand[at].seconds.max(1.0)))),
                ("busiest 10 s", stairs(&|at| Some(demand[at].burst_rate))),
            ],
        ),
        (
            "tokens per request",
            vec![
                ("input", stairs(&|at| Some(demand[at].input_tokens / demand[at].requests))),
                ("output", stairs(&|at| Some(demand[at].output_tokens / demand[at].requests))),
            ],
        ),
        ("estimated replicas", vec![("", stairs(&|at| Some(fleet[at].replicas as f64)))]),
        ("estimated kW", vec![("", stairs(&|at| Some(fleet[at].joules? / fleet[at].seconds / 1000.0)))]),
    ];
    let (mut charts, mut colours) = (Vec::new(), PALETTE.into_iter().cycle());
    for (title, lines) in panels.into_iter().filter(|(_, lines)| !lines[0].1.is_empty()) {
        let values = lines.iter().flat_map(|(_, points)| points).map(|point| point[1]).chain([0.0]);
        let x = Axis::between(unit.into(), [0.0, end / per_unit]);
        let mut chart = Chart::new([width, 0.6 * HEIGHT], x, Axis::linear(title.into(), values));
        for ((name, points), colour) in lines.into_iter().zip(&mut colours) {
            chart.lines([points], colour, 1.5);
            chart.keys.extend((!name.is_empty()).then(|| (Style(Shape::Line, colour), name.to_owned())));
        }
        charts.push(chart);
    }
    let error = priced.held_out_error.map_or("unknown".into(), |error| format!("{:.1}%", 100.0 * error));
    if let Some(last) = charts.last_mut() {
        last.notes.push(format!("{ESTIMATE} For {}; held-out error {error}.", priced.label));
    }
    let caption = format!("The trace's load and lengths, and the estimated fleet of {}.", priced.label);
    Ok(Figure::new(budget.report, width, &caption, &charts))
}
