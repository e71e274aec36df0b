//! A comparison in words, a table and JSON.

use std::io::{self, Write};

use serde_json::json;

use super::{Comparison, Outcome, Pair};
use crate::record::Exit;
use crate::record::text::{self, list};
use crate::report::Format;
use crate::report::document::{self, Cell, Column, Document, Medium, Role, Section, Table};
use crate::report::format::{json, markdown, terminal};
use crate::study::Condition;

impl Comparison<'_> {
    fn label(&self, pair: &Pair) -> &str {
        &self.config(0, pair.configs[0]).label
    }

    fn only_in(&self, side: usize) -> Vec<&str> {
        self.unmatched(side).into_iter().map(|at| self.config(side, at).label.as_str()).collect()
    }

    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Json => self.write_json(out),
            Format::Markdown => markdown::write(&self.document(Medium::Markdown), out),
            _ => terminal::write(&self.document(Medium::Terminal), out),
        }
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let entry = |pair: &Pair| {
            let experiment = self.config(0, pair.configs[0]).experiment;
            let [a, b] = pair.summaries;
            json!({"name": experiment.name, "params": experiment.params, "a": a, "b": b, "comparison": pair.contrast, "outcome": pair.outcome, "passes": self.tolerance.map(|_| pair.passes)})
        };
        let side = |at: usize| {
            let side = &self.sides[at].results;
            json!({"dir": side.first.shown_dir(), "energy_scope": side.scope(), "simulated": side.is_simulated(), "unmatched": self.only_in(at)})
        };
        let document = json!({
            "format": 1, "a": side(0), "b": side(1), "metric": self.reading.metric, "better": self.better,
            "interval": self.confidence, "fail_above": self.tolerance, "regressed": self.has_regressed(),
            "passes": self.tolerance.map(|_| self.exit() == Exit::SUCCESS), "winner_changed": !self.changed_winners().is_empty(),
            "caveats": self.caveats(), "experiments": self.pairs.iter().map(entry).collect::<Vec<_>>(),
        });
        json::write_document(&document, out)
    }

    fn caveats(&self) -> Vec<String> {
        let [a, b] = self.sides.each_ref().map(|side| document::caveats(&side.results, &side.choices));
        let own = |name: &str, lines: &[String], others: &[String]| -> Vec<String> {
            lines.iter().filter(|line| !others.contains(line)).map(|line| format!("{name}: {line}")).collect()
        };
        let machines = self.sides[0].results.machines().next().zip(self.sides[1].results.machines().next());
        let differences =
            machines.map(|(earlier, later)| later.differences(earlier)).filter(|found| !found.is_empty());
        let hardware = differences.map(|found| format!("The hardware differs: in B {}.", list(&found, 4)));
        let shared = a.iter().filter(|line| b.contains(line)).cloned();
        shared.chain(own("A", &a, &b)).chain(own("B", &b, &a)).chain(hardware).collect()
    }

    fn verdicts(&self) -> Vec<String> {
        let title = &self.reading.title;
        let percent = text::percent(self.tolerance.unwrap_or_default());
        let limits = Some(Condition::join(&self.sides[0].answer.limits)).filter(|limits| !limits.is_empty());
        let kinds = [
            (
                Outcome::Incomparable,
                "Cannot be compared, as the workload or the way of measuring differs".to_owned(),
            ),
            (Outcome::Regression, format!("Regression in {title}, clearly beyond {percent}")),
            (
                Outcome::Broken,
                "Has results in A, but is skipped, spoiled, unmeasured or fails in B".to_owned(),
            ),
            (Outcome::LeftLimit, format!("No longer meets {}", limits.as_deref().unwrap_or("its load"))),
            (Outcome::Worse, format!("Worse {title} in B")),
            (Outcome::Better, format!("Better {title} in B")),
            (Outcome::Unclear, format!("No clear change in {title}")),
            (Outcome::Undecided, "Too few runs to judge (it takes 2 on each side)".to_owned()),
            (Outcome::NoBaseline, "Failed in A".to_owned()),
        ];
        let line = |(outcome, words): (Outcome, String)| {
            let labels = Vec::from_iter(
                self.pairs.iter().filter(|pair| pair.outcome == outcome).map(|pair| self.label(pair)),
            );
            (!labels.is_empty()).then(|| format!("{words}: {}.", list(&labels, 5)))
        };
        let unshown = Vec::from_iter(self.unshown().map(|pair| self.label(pair)));
        let gate = self.tolerance.map(|_| match self.exit() {
            Exit::SUCCESS => format!("Passed: nothing is worse by more than {percent}."),
            Exit::FAILED => "Failed: B is worse, or lacks results that A has.".to_owned(),
            Exit::UNDECIDED if !unshown.is_empty() => format!(
                "Not shown to be within {percent} and the limits: {}. That takes more runs; raise execution.cycles.",
                list(&unshown, 5)
            ),
            _ => "Not passed: the runs cannot be compared.".to_owned(),
        });
        let winners = self
            .changed_winners()
            .into_iter()
            .map(|[was, now]| format!("The winner has changed, from {was} to {now}."));
        gate.into_iter().chain(winners).chain(kinds.into_iter().filter_map(line)).collect()
    }

    fn document(&self, medium: Medium) -> Document {
        let [a, b] = self.sides.each_ref().map(|side| side.results.first.shown_dir());
        let only = [(0, "A"), (1, "B")].map(|(side, name)| (name, self.only_in(side)));
        let only = only.iter().filter(|(_, labels)| !labels.is_empty()).map(|(name, labels)| {
            format!("Only in {name}, {}: {}.", text::counted(labels.len(), "experiment"), list(labels, 5))
        });
        let only = Some(Section::new("Not compared", only.collect())).filter(|section| !section.is_empty());
        let mut legend = format!("{} {}", document::interval_legend(self.confidence), document::BRACKETS);
        if self
            .pairs
            .iter()
            .flat_map(|pair| pair.summaries)
            .flatten()
            .any(|each| self.reading.is_too_wide(&each))
        {
            legend = format!("{legend} {}", document::TOO_FEW);
        }
        Document {
            title: format!("B ({b}) against A ({a})"),
            answer: self.verdicts().into_iter().map(|sentence| vec![sentence]).collect(),
            caveats: self.caveats(),
            table: self.table(medium),
            legend: self
                .pairs
                .iter()
                .any(|pair| pair.outcome != Outcome::Undecided)
                .then_some(legend)
                .into_iter()
                .collect(),
            sections: only.into_iter().collect(),
        }
    }

    fn table(&self, medium: Medium) -> Table {
        let reading = &self.reading;
        let configs: Vec<usize> = self.pairs.iter().map(|pair| pair.configs[0]).collect();
        let mut columns = document::names(&self.sides[0].results, &configs, medium);
        let counts = |pair: &Pair| {
            pair.summaries.map(|summary| summary.map_or(0, |summary| summary.n).to_string()).join(", ")
        };
        columns.push(Column::numbers("n", "", Role::Main, self.pairs.iter().map(counts)));
        for (side, name) in ["A", "B"].into_iter().enumerate() {
            let cell = |pair: &Pair| {
                pair.summaries[side].map_or_else(Cell::absent, |summary| Cell::of(reading, &summary))
            };
            columns.push(Column::numbers(name, &reading.unit, Role::Main, self.pairs.iter().map(cell)));
        }
        let ratios: Vec<_> = self.pairs.iter().map(|pair| pair.contrast).collect();
        columns.push(Column::numbers("B vs A", "", Role::Main, document::contrasts(reading, &ratios)));
        let note = |pair: &Pair| match pair.outcome {
            Outcome::Regression => "REGRESSED",
            Outcome::Broken => "FAILED",
            Outcome::Worse => "worse",
            Outcome::Better => "better",
            Outcome::LeftLimit => "OUTSIDE",
            Outcome::Incomparable => "unlike",
            Outcome::Unclear | Outcome::Undecided | Outcome::NoBaseline => "",
        };
        columns.push(Column::text("", Role::Main, self.pairs.iter().map(|pair| note(pair).to_owned())));
        Table::new(columns)
    }
}
