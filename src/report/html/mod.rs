//! One page that needs no network.

mod table;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::analysis::{Findings, Report};
use super::document::{self, Document, Medium, Section};
use super::figure::kinds::{
    deciding_metric, drift, heatmap, intervals, latency, lines, pareto, power, search,
};
use super::figure::{Figure, HALF, Plot, WIDE};
use crate::record::text::printable;
use table::table;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
const MOST_FURTHER_METRICS: usize = 8;
const MOST_PARAMS: usize = 8;

pub fn page(report: &Report, per_run: bool) -> Markup {
    let findings = report.findings();
    let document = Document::without_sections(report, &findings, Medium::Page, per_run);
    let mut sections = sections(report, &findings, &document);
    sections.retain(|(_, _, body)| !body.0.is_empty());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (printable(&report.results.first.study.name)) " · llem report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { (printable(&report.results.first.study.name)) }
                    p { (document::progress(&report.results)) }
                    nav { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
                }
                main {
                    div #answer { @for line in &document.answer { (lead(line)) } }
                    @if !document.caveats.is_empty() { div #caveats { (bullets(&document.caveats)) } }
                    @for (id, title, body) in &sections { section id=(id) { h2 { (title) } (body) } }
                }
                footer { "Made by llem " (env!("CARGO_PKG_VERSION")) " from the run's own record." }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    }
}

/// Each with its anchor and its title. One with nothing to show is empty.
fn sections(
    report: &Report,
    findings: &Findings,
    document: &Document,
) -> Vec<(&'static str, &'static str, Markup)> {
    let own = &report.answer.reading.metric;
    let lead = Plot::lead(report);
    // The leading figure is not shown again in the section of its kind.
    let shown = lead.as_ref().map(|figure| figure.caption.clone());
    let others =
        |figures: Vec<Figure>| gallery(figures.into_iter().filter(|it| Some(&it.caption) != shown.as_ref()));
    let part = |section: Section, figures: Vec<Figure>| html! { (others(figures)) (body(&section)) };
    let fronts = html! {
        @for of_groups in findings.fronts.chunk_by(|a, b| a.reading.metric == b.reading.metric) {
            @for (at, front) in of_groups.iter().take(document::MOST_FRONTS).enumerate() {
                @let section = document::front(report, front, Medium::Page);
                @let figure = (at == 0).then(|| pareto::figure(report, &WIDE, [&front.reading.metric, own]));
                h3 { (printable(&section.title)) }
                (part(section, Vec::from_iter(figure.flatten())))
            }
        }
    };
    let results = html! {
        (gallery(lead))
        (table(&document.table))
        @for line in &document.legend { p.legend { (line) } }
        (others(Vec::from_iter(intervals::figure(report, &WIDE, own))))
        (further_metrics(report))
    };
    let searches = document::searches(report, Medium::Page);
    let search = html! {
        @if !searches.is_empty() { (gallery(Vec::from_iter(search::figure(report, &WIDE, own)))) }
        @for section in &searches {
            @if searches.len() > 1 { h3 { (printable(&section.title)) } }
            (body(section))
        }
    };
    let params = param_figures(report, findings);
    let checks = html! { (body(&document::checks(report, findings))) (gallery(drift::figures(report))) };
    let time = document::time(report);
    let methods = html! {
        p { (printable(&document::methods(report))) }
        @if !time.is_empty() { h3 { (time.title) } (body(&time)) }
    };
    vec![
        ("results", "Results", results),
        ("search", "Search", search),
        ("params", "Effect of each param", part(document::effects(report, findings), params)),
        ("pareto", "Trade-offs", fronts),
        ("power", "Power and temperature", gallery(power::figures(report))),
        ("latency", "Latency", gallery(latency::figures(report))),
        ("checks", "Checks", checks),
        ("warnings", "Warnings and failures", body(&document::problems(report, 100))),
        ("methods", "Methods", methods),
    ]
}

fn lead(paragraph: &[String]) -> Markup {
    html! {
        @if let Some((first, rest)) = paragraph.split_first() {
            p { strong { (printable(first)) } " " (printable(&rest.join(" "))) }
        }
    }
}

fn body(section: &Section) -> Markup {
    html! { (bullets(&section.lines)) @if let Some(own) = &section.table { div.compact { (table(own)) } } }
}

fn bullets(lines: &[String]) -> Markup {
    html! { @if !lines.is_empty() { ul { @for line in lines { li { (printable(line)) } } } } }
}

fn gallery(figures: impl IntoIterator<Item = Figure>) -> Markup {
    let figures = Vec::from_iter(figures);
    html! {
        @if !figures.is_empty() { div.gallery { @for figure in figures {
            figure.half[figure.width < WIDE.width] {
                (figure.element(|pixels| pixels.to_string()))
                figcaption { (figure.caption) " " button type="button" hidden { "Save SVG" } }
            }
        } } }
    }
}

/// The heat map, then the lines of each param.
fn param_figures(report: &Report, findings: &Findings) -> Vec<Figure> {
    let map = heatmap::params(report, [None; 2]).and_then(|params| heatmap::figure(report, &WIDE, params));
    let lines = findings.effects.iter().take(MOST_PARAMS).filter_map(|effect| {
        let param = &report.results.params[effect.param];
        let is_wide = findings.effects.len() == 1 || !param.is_numeric() && param.levels.len() > 6;
        lines::figure(report, &if is_wide { WIDE } else { HALF }, effect, deciding_metric(report))
    });
    map.into_iter().chain(lines).collect()
}

/// The interval plots of the table's other metrics, folded away.
fn further_metrics(report: &Report) -> Markup {
    let is_further = |name: &String| {
        *name != report.answer.reading.metric && report.results.metrics.contains(name.as_str())
    };
    let names = document::metrics(report, Medium::Page).into_iter().map(|(name, _)| name).filter(is_further);
    html! {
        @for name in names.take(MOST_FURTHER_METRICS) {
            details {
                summary { "Plot of " (printable(&report.results.reading(&name).title)) " " code { (printable(&name)) } }
                (gallery(intervals::figure(report, &WIDE, &name)))
            }
        }
    }
}
