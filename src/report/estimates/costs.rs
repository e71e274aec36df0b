//! `llem fit`: what a request and each kind of token cost, for each setting and load.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::settings;
use super::{by_sentence, percent};
use crate::estimate::{Cost, Fit, Kind, Lengths, Setting, Total};
use crate::record::metric;
use crate::refuse;
use crate::report::document::{ABSENT, Cell, Column, Document, Role, Table};
use crate::report::reading::{Reading, decimals_for, fixed};
use crate::report::{Format, Report};
use crate::study::Params;

/// Each with its name in JSON and in a table, and how many of it the table shows.
const KINDS: [(Kind, &str, &str, f64); 5] = [
    (Kind::Request, "per_request", "per request", 1.0),
    (Kind::Input, "per_input_token", "per input token", 1.0),
    (Kind::Cached, "per_cached_token", "per cached token", 1.0),
    (Kind::Output, "per_output_token", "per output token", 1.0),
    (Kind::Context, "per_output_token_per_context_token", "more per 1k of context", 1000.0),
];
/// Words in the names of llem's metrics that are no totals.
const NO_TOTALS: [&str; 9] = ["per", "mean", "p50", "p95", "p99", "peak", "watts", "rate", "attainment"];
/// Lengths that differ by less than this factor tell little.
const VARIED: f64 = 1.5;

pub(in crate::report) struct Model {
    params: Params,
    /// Its setting's position.
    pub setting: usize,
    pub setting_label: String,
    pub label: String,
    pub batch: Option<f64>,
    lengths: Lengths,
    costs: [Option<Cost>; KINDS.len()],
    runs: usize,
    /// For each experiment that could be held out: its mean total, and what the others predict.
    pub held_out: Vec<[f64; 2]>,
    held_out_error: Option<f64>,
    advice: Option<String>,
}

impl Model {
    pub fn cost(&self, kind: Kind) -> Option<Cost> {
        self.costs[KINDS.iter().position(|known| known.0 == kind)?]
    }
}

pub struct Costs<'r, 'a> {
    pub(in crate::report) report: &'r Report<'a>,
    pub(in crate::report) metric: &'r str,
    pub(in crate::report) models: Vec<Model>,
}

impl<'r, 'a> Costs<'r, 'a> {
    pub fn new(report: &'r Report<'a>, asked: Option<&'r str>) -> anyhow::Result<Self> {
        let results = &report.results;
        let usual = [metric::ENERGY, metric::WINDOW].into_iter().find(|name| results.is_common(name));
        let metric = asked.or(usual).unwrap_or(metric::WALL);
        if metric::find(metric).is_some() && metric.split('_').any(|word| NO_TOTALS.contains(&word)) {
            refuse!(
                "--metric {metric}: only a run's total can be split, such as energy_joules or window_seconds"
            );
        }
        let total = match metric {
            metric::ENERGY => Total::Energy,
            metric::WINDOW => Total::Time,
            _ => Total::Other,
        };
        let mut models = Vec::new();
        for (setting, whole) in settings::all(results)?.into_iter().enumerate() {
            let measured = whole.measured(results, metric);
            let Some(shared) = measured.fit(total) else { continue };
            let loads = whole.loads(results);
            let held: Vec<Params> = loads.iter().map(|load| load.params(results)).collect();
            for (group, mut params) in loads.iter().zip(held.clone()) {
                // A load that had one length only is still named like the others.
                params.retain(|name, _| held.iter().all(|params| params.contains_key(name)));
                let is_its = |experiment| group.0.contains(&experiment);
                let has_total = measured.0.iter().filter(|run| is_its(run.experiment) && run.total.is_some());
                let runs = Setting(has_total.copied().collect());
                let own = runs.own_fit(&shared, total);
                let fit: &Fit = own.as_ref().unwrap_or(&shared);
                let held_out = fit.held_out.iter().filter(|(at, _)| is_its(**at));
                let pair = |(at, ratio): (&usize, &f64)| {
                    results.configs[*at].mean(metric).map(|mean| [mean, mean * ratio])
                };
                let costs = KINDS.map(|(kind, ..)| runs.cost(fit, kind));
                models.extend((!runs.0.is_empty()).then_some(Model {
                    setting,
                    setting_label: whole.label(results, &whole.params(results)),
                    label: group.label(results, &params),
                    batch: runs.batch(),
                    lengths: runs.lengths(),
                    runs: runs.0.len(),
                    held_out: held_out.filter_map(pair).collect(),
                    held_out_error: fit.held_out_error(is_its),
                    advice: advice(&measured, runs.lengths(), costs.map(|cost| cost.is_some())),
                    costs,
                    params,
                }));
            }
        }
        models.sort_by(|a, b| {
            a.setting.cmp(&b.setting).then(a.batch.unwrap_or(0.0).total_cmp(&b.batch.unwrap_or(0.0)))
        });
        if models.is_empty() {
            refuse!(
                "no run that counts has token counts and a {metric} above 0; `llem report` says what there is"
            );
        }
        Ok(Self { report, metric, models })
    }

    pub(in crate::report) fn reading(&self, values: impl IntoIterator<Item = f64>) -> Reading {
        let unit = self.report.results.derived.definition(self.metric).and_then(|it| it.unit.as_deref());
        Reading::in_unit(self.metric, unit, values)
    }

    fn table(&self) -> Table {
        let cells = |of: fn(&Model) -> String| self.models.iter().map(of);
        let mut columns = vec![
            Column::text("setting and load", Role::Key, cells(|model| model.label.clone())),
            Column::numbers("n", "", Role::Extra, cells(|model| model.runs.to_string())),
            Column::numbers(
                "batch",
                "",
                Role::Extra,
                cells(|it| it.batch.map_or(ABSENT.into(), |it| fixed(it, 1))),
            ),
            Column::numbers(
                "input",
                "tokens",
                Role::Extra,
                cells(|it| fixed(it.lengths.input + it.lengths.cached, 0)),
            ),
            Column::numbers("output", "tokens", Role::Extra, cells(|model| fixed(model.lengths.output, 0))),
        ];
        for (kind, _, title, count) in KINDS {
            let costs = self.models.iter().map(|model| model.cost(kind));
            let reading = self.reading(
                costs.clone().flatten().map(|cost| count * cost.ci95.map_or(cost.value, |it| it[1])),
            );
            let cell = |cost: Cost| {
                let (value, high) =
                    (reading.scaled(count * cost.value), cost.ci95.map(|it| reading.scaled(count * it[1])));
                let decimals = decimals_for(high.unwrap_or(value), 3);
                let margin = high.map(|high| (high - value).max(0.1_f64.powi(decimals as i32)));
                Cell::with_margin(fixed(value, decimals), margin.map(|it| fixed(it, decimals)))
            };
            let role = if matches!(kind, Kind::Input | Kind::Output | Kind::Cached) {
                Role::Main
            } else {
                Role::Extra
            };
            columns.push(Column::numbers(
                title,
                &reading.unit,
                role,
                costs.map(|it| it.map_or_else(Cell::absent, cell)),
            ));
        }
        columns.retain(|column| !column.is_blank());
        columns.push(Column::numbers(
            "held-out error",
            "%",
            Role::Main,
            cells(|it| percent(it.held_out_error)),
        ));
        Table::new(columns)
    }

    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        let advice =
            self.models.iter().filter_map(|model| Some((model.label.clone(), model.advice.clone()?)));
        let document = Document {
            title: format!("{} by kind of token", self.metric),
            answer: by_sentence(advice, self.models.len()).into_iter().map(|line| vec![line]).collect(),
            caveats: Vec::new(),
            table: self.table(),
            legend: vec![
                "Costs are means over the row's requests and tokens, and add up to its total. Intervals are 95%. \
                 Held-out error: the median miss on an experiment that the fit had not seen."
                    .into(),
            ],
            sections: Vec::new(),
        };
        let model = |model: &Model| {
            let Lengths { input, cached, output } = model.lengths;
            let mut json = json!({
                "params": model.params,
                "runs": model.runs,
                "batch": model.batch,
                "mean_lengths": {"input_tokens": input + cached, "cached_input_tokens": cached, "output_tokens": output},
                "held_out_error": model.held_out_error,
                "advice": model.advice,
            });
            KINDS.iter().zip(model.costs).for_each(|((_, name, ..), cost)| json[name] = json!(cost));
            json
        };
        let json = json!({"metric": self.metric, "models": Value::from_iter(self.models.iter().map(model))});
        super::write(self.report, document, json, format, out)
    }
}

/// Which runs would tell the costs that these cannot.
fn advice(
    setting: &Setting,
    mean: Lengths,
    [request, input, cached, output, _]: [bool; 5],
) -> Option<String> {
    let varies = |of: fn(Lengths) -> f64| {
        let lengths = setting.0.iter().map(|run| of(run.lengths));
        lengths.clone().fold(0.0, f64::max) > VARIED * lengths.fold(f64::MAX, f64::min)
    };
    if request && input && output {
        let fix = "The runs cannot tell what a cached token costs. Add runs that differ only in shared_prefix_tokens.";
        return (!cached && mean.cached > 0.0).then(|| fix.to_owned());
    }
    let more = |name, tokens: f64| format!("{name} = {:.0}", 4.0 * tokens.max(1.0));
    let (longer_input, longer_output) = (more("input_tokens", mean.input), more("max_tokens", mean.output));
    let runs = match (varies(|it| it.input), varies(|it| it.output)) {
        (false, true) => longer_input,
        (true, false) => longer_output,
        _ => format!("{longer_input}, and others with {longer_output}"),
    };
    let untold = [(request, "a request"), (input, "an input token"), (output, "an output token")];
    let untold: Vec<&str> =
        untold.into_iter().filter(|(is_told, _)| !is_told).map(|(_, name)| name).collect();
    Some(format!(
        "The runs cannot tell the cost of {} from the rest. Add runs with {runs}, all else equal.",
        untold.join(" or ")
    ))
}
