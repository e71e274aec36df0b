//! One page that needs no network.

mod axis;
mod chart;
mod plot;
mod table;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::analysis::Findings;
use super::document::{self, Document, Medium, Section};
use super::{Report, metric};
use crate::record::text::printable;
use chart::Canvas;
use table::table;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
const MOST_FURTHER_METRICS: usize = 8;

pub fn page(report: &Report, per_run: bool) -> Markup {
    let findings = report.findings();
    let document = Document::of(report, &findings, Medium::Page, per_run);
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
    let canvas = Canvas { is_simulated: report.results.is_simulated() };
    let part = |section: Section, figures: Vec<Markup>| html! { (gallery(&figures)) (body(&section)) };
    let fronts = html! {
        @for front in &findings.fronts {
            @let section = document::front(report, front, Medium::Page);
            h3 { (printable(&section.title)) }
            (part(section, vec![plot::pareto::figure(report, canvas, front)]))
        }
    };
    let results = html! {
        (gallery(&plot::intervals::figures(report, canvas, &report.answer.reading.metric)))
        (table(&document.table))
        @for line in &document.legend { p.legend { (line) } }
        (further_metrics(report, canvas))
    };
    let params = plot::params::figures(report, canvas, &findings.effects);
    let checks = html! { (body(&document::checks(report, findings))) (gallery(&plot::drift::figures(report, canvas))) };
    vec![
        ("results", "Results", results),
        ("params", "Effect of each param", part(document::effects(report, findings), params)),
        ("pareto", "Trade-offs", fronts),
        ("power", "Power and temperature", gallery(&plot::power::figures(report, canvas))),
        ("latency", "Latency", gallery(&plot::latency::figures(report, canvas))),
        ("checks", "Checks", checks),
        ("warnings", "Warnings and failures", body(&document::problems(report, 100))),
        ("methods", "Methods", html! { p { (printable(&document::methods(report))) } }),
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

fn gallery(figures: &[Markup]) -> Markup {
    html! { @if !figures.is_empty() { div.gallery { @for figure in figures { (figure) } } } }
}

/// The interval plots of the table's other metrics, folded away.
fn further_metrics(report: &Report, canvas: Canvas) -> Markup {
    let is_further = |name: &String| {
        *name != report.answer.reading.metric && report.results.metrics.contains(name.as_str())
    };
    let names = document::metrics(report, Medium::Page).into_iter().map(|(name, _)| name).filter(is_further);
    html! {
        @for name in names.take(MOST_FURTHER_METRICS) {
            details {
                summary { "Plot of " (printable(&metric::Reading::new(&name, []).title)) " " code { (printable(&name)) } }
                (gallery(&plot::intervals::figures(report, canvas, &name)))
            }
        }
    }
}
