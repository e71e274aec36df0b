//! What `llem plot` is asked for, and the figure that answers it.

use super::frame::{Frame, WIDE};
use super::kinds::{self, estimates, heatmap, intervals, latency, lines, pareto, power, search};
use super::sheet::Figure;
use crate::record::text::list;
use crate::refuse;
use crate::report::analysis::{Effect, Front};
use crate::report::names::check_metric;
use crate::report::params::Param;
use crate::report::{Budget, Costs, Query, Report, Traffic};

/// Up to this many experiments are best compared row by row.
const FEW: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FigureKind {
    Intervals,
    Lines,
    Heatmap,
    Pareto,
    Power,
    Latency,
    Search,
    Fit,
    Estimate,
}

pub struct Plot {
    pub kind: Option<FigureKind>,
    /// What the horizontal and the vertical axis show.
    pub x: Option<String>,
    pub y: Option<String>,
    pub frame: Frame,
}

impl Plot {
    /// The figure that answers the report's question, as wide as the page.
    pub fn lead(report: &Report) -> Option<Figure> {
        let plot = Self { kind: None, x: None, y: None, frame: WIDE };
        // A refusal only says that the runs have nothing for this figure.
        plot.draw(report, &Query::default(), &Traffic::default()).ok()
    }

    pub fn draw(&self, report: &Report, flags: &Query, traffic: &Traffic) -> anyhow::Result<Figure> {
        let (x, y, frame) = (self.x.as_deref(), self.y.as_deref(), &self.frame);
        let own = report.answer.reading.metric.as_str();
        let metric = |flag: &str, name: Option<&str>, default: &str| -> anyhow::Result<String> {
            name.map_or(Ok(()), |name| check_metric(flag, name, &report.results))?;
            Ok(name.unwrap_or(default).to_owned())
        };
        let of_trace = traffic.trace.as_ref().map(|_| FigureKind::Estimate);
        let figure = match self.kind.or(of_trace).unwrap_or_else(|| self.fitting_kind(report)) {
            FigureKind::Fit | FigureKind::Estimate
                if x.or(y).is_some() || *frame != Frame::of_width(frame.width) =>
            {
                refuse!("this kind of figure has several axes of its own; leave out --x, --y and their kin")
            }
            FigureKind::Fit => {
                Some(estimates::fit(&Costs::new(report, flags.metric.as_deref())?, frame.width)?)
            }
            FigureKind::Estimate => Some(estimates::budget(&Budget::new(report, traffic)?, frame.width)?),
            FigureKind::Intervals => {
                if x.is_some() && y.is_some() {
                    refuse!(
                        "--kind intervals shows one metric; give --x or --y, or use --kind lines or pareto"
                    );
                }
                intervals::figure(
                    report,
                    frame,
                    &metric(if x.is_some() { "--x" } else { "--y" }, x.or(y), own)?,
                )
            }
            FigureKind::Lines => {
                let effect = effect(report, x)?;
                lines::figure(report, frame, &effect, &metric("--y", y, kinds::deciding_metric(report))?)
            }
            FigureKind::Heatmap => {
                let chosen = [param(report, "--x", x)?, param(report, "--y", y)?];
                let Some(params) = heatmap::params(report, chosen) else {
                    refuse!("a heat map needs two different params that vary; {}", varying(report));
                };
                heatmap::figure(report, frame, params)
            }
            FigureKind::Pareto => {
                let y = metric("--y", y, own)?;
                let fronts = Front::all(&report.results, &report.question, &report.answer);
                let others = fronts.iter().map(|front| front.reading.metric.as_str()).chain([own]);
                let asked = report.question.against.iter().map(String::as_str);
                let Some(default) = asked.chain(others).chain(x).find(|other| *other != y) else {
                    refuse!(
                        "a Pareto plot needs two metrics, measured in two experiments; name the second with --x"
                    );
                };
                pareto::figure(report, frame, [&metric("--x", x, default)?, &y])
            }
            FigureKind::Power => Some(power::file(report, frame, x, y)?),
            FigureKind::Latency => Some(latency::file(report, frame, x.or(y))?),
            FigureKind::Search => {
                if x.is_some() {
                    refuse!(
                        "--x: the horizontal axis of --kind search is the order of the runs; leave it out"
                    );
                }
                search::figure(report, frame, &metric("--y", y, own)?)
            }
        };
        match figure {
            Some(Figure { misfit: Some(misfit), .. }) => refuse!("{misfit}"),
            Some(figure) => Ok(figure),
            None => refuse!("no completed run has what this figure shows; `llem report` says what there is"),
        }
    }

    fn fitting_kind(&self, report: &Report) -> FigureKind {
        let results = &report.results;
        let is_param = |name: &Option<String>| name.as_ref().map(|name| results.param(name).is_some());
        let free = kinds::free_params(report);
        match (is_param(&self.x), is_param(&self.y)) {
            (_, Some(true)) => FigureKind::Heatmap,
            (Some(true), _) => FigureKind::Lines,
            (Some(false), _) => FigureKind::Pareto,
            (None, _) if !report.question.against.is_empty() => FigureKind::Pareto,
            (None, _) if report.answer.is_param && !free.is_empty() => FigureKind::Lines,
            (None, _) if matches!(free[..], [only] if only.is_numeric() && only.levels.len() > 2) => {
                FigureKind::Lines
            }
            (None, None) if results.configs.len() > FEW && free.len() == 2 => FigureKind::Heatmap,
            (None, None) if results.is_searched() && free.len() >= 2 => FigureKind::Heatmap,
            (None, _) => FigureKind::Intervals,
        }
    }
}

fn varying(report: &Report) -> String {
    match report.results.varying().map(|param| param.name).collect::<Vec<_>>() {
        names if names.is_empty() => "none varies here, so use --kind intervals".to_owned(),
        names => format!("here that is {}", list(&names, 20)),
    }
}

fn param<'r, 'a>(
    report: &'r Report<'a>,
    flag: &str,
    name: Option<&str>,
) -> anyhow::Result<Option<&'r Param<'a>>> {
    let Some(name) = name else { return Ok(None) };
    match report.results.param(name).filter(|param| param.varies()) {
        None => refuse!("{flag}: `{name}` is no param that varies; {}", varying(report)),
        found => Ok(found),
    }
}

/// Of the named param; else of the one that is asked about, or the numeric one with the most values.
fn effect(report: &Report, name: Option<&str>) -> anyhow::Result<Effect> {
    let (results, named) = (&report.results, param(report, "--x", name)?);
    let free = kinds::free_params(report);
    let merit = |effect: &Effect| {
        let param = &results.params[effect.param];
        let is_free = free.iter().any(|other| other.name == param.name);
        (param.name == report.answer.reading.metric, is_free, param.is_numeric(), param.levels.len())
    };
    let is_wanted =
        |effect: &Effect| named.is_none_or(|named| results.params[effect.param].name == named.name);
    match Effect::all(results, &report.answer.model).into_iter().filter(is_wanted).rev().max_by_key(merit) {
        Some(effect) => Ok(effect),
        None => {
            refuse!("lines need results at two values of {}; use --kind intervals", name.unwrap_or("a param"))
        }
    }
}
