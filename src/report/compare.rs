//! Two runs against each other, experiment by experiment.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::analysis::Places;
use super::document::{self, ABSENT, Column, Document, Medium, Role, Section, Table};
use super::format::{json, markdown, terminal};
use super::names::{check_formulas, check_metric};
use super::question::Measure;
use super::reading::Reading;
use super::results::{Results, describe_scope, share_scope};
use crate::record::NodeStatus;
use crate::record::metric::{self, Better};
use crate::record::text::{self, list};
use crate::refuse;
use crate::stats::{Blocks, Confidence, Contrast, Model, Scale, Summary};
use crate::store::Run;
use crate::study::Goal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    /// Its whole interval lies beyond `--fail-above`.
    Regression,
    /// It had results before, and now fails too often to be judged.
    Broken,
    Worse,
    Better,
    Unclear,
    /// A side has fewer than two results.
    Undecided,
}

struct Pair {
    /// Positions in the two sides' experiments.
    configs: [usize; 2],
    summaries: [Option<Summary>; 2],
    contrast: Option<Contrast>,
    outcome: Outcome,
}

pub struct Comparison<'a> {
    sides: [Results<'a>; 2],
    reading: Reading,
    better: Better,
    confidence: Confidence,
    /// A share of the first run's value.
    tolerance: Option<f64>,
    pairs: Vec<Pair>,
}

impl<'a> Comparison<'a> {
    pub fn new(runs: &'a [Run; 2], flags: &'a Measure, tolerance: Option<f64>) -> anyhow::Result<Self> {
        // A param is the same on both sides, so a question about one is of no use here.
        let asks_for_param = Goal::of(&runs[0].study).is_some_and(|goal| goal.is_param);
        let measure = &if asks_for_param { flags.clone() } else { flags.over(&runs[0].study) };
        let derived = measure.derived(runs, [].iter())?;
        let sides = runs.each_ref().map(|run| Results::of(run, &flags.exclude, derived.clone()));
        sides.iter().try_for_each(|side| check_formulas(flags, side))?;
        let metric = choose_metric(&sides, measure)?;
        let later: HashMap<String, usize> =
            sides[1].configs.iter().map(|config| config.key()).zip(0..).collect();
        let matched = sides[0]
            .configs
            .iter()
            .enumerate()
            .filter_map(|(at, config)| Some([at, *later.get(&config.key())?]));
        let matched: Vec<[usize; 2]> = matched.collect();
        if matched.is_empty() {
            let [a, b] = runs.each_ref().map(|run| run.dir.display());
            refuse!(
                "{a} and {b} have no experiment with the same name and params; compare runs of one study"
            );
        }
        let is_widened = sides.iter().any(|side| side.confidence == Confidence::Widened);
        let mut comparison = Self {
            reading: sides[0].reading(metric).resolving(&sides[0].summaries(metric)),
            better: measure.better.unwrap_or_else(|| derived.better(metric)),
            confidence: if is_widened { Confidence::Widened } else { Confidence::Plain },
            sides,
            tolerance,
            pairs: Vec::new(),
        };
        comparison.pairs = comparison.judge_all(&matched);
        Ok(comparison)
    }

    /// The two runs share no cycle, so differences between cycles count as noise.
    fn judge_all(&self, matched: &[[usize; 2]]) -> Vec<Pair> {
        let metric = &self.reading.metric;
        let mut observed = self.sides.each_ref().map(|side| Places::devices(side).observations(side, metric));
        let samples = matched
            .iter()
            .flat_map(|configs| [0, 1].map(|side| std::mem::take(&mut observed[side][configs[side]])));
        let model = Model::new(samples.collect(), Blocks::default(), self.confidence);
        let pair = |(at, &configs): (usize, &[usize; 2])| {
            let summarise = |side: usize| {
                Summary::of(self.sides[side].configs[configs[side]].values(metric), self.confidence)
            };
            let (summaries, contrast) =
                ([0, 1].map(summarise), model.compare(2 * at + 1, 2 * at, matched.len()));
            let later = &self.sides[1].configs[configs[1]];
            let has_broken = |earlier: Summary| {
                later.count(NodeStatus::Failed) > 0 && later.count(NodeStatus::Completed) < earlier.n.min(2)
            };
            let outcome = match (summaries[0], contrast) {
                (Some(earlier), _) if has_broken(earlier) => Outcome::Broken,
                (Some(earlier), Some(contrast)) => self.judge(&contrast, earlier.mean),
                _ => Outcome::Undecided,
            };
            Pair { configs, summaries, contrast, outcome }
        };
        matched.iter().enumerate().map(pair).collect()
    }

    fn judge(&self, contrast: &Contrast, earlier_mean: f64) -> Outcome {
        let Some(ends) = contrast.ci95 else { return Outcome::Undecided };
        let [one, other] = ends.map(|end| self.better.cost(end - contrast.scale.neutral()));
        let whole = if contrast.scale == Scale::Ratio { 1.0 } else { earlier_mean.abs() };
        match (one.min(other), one.max(other)) {
            (least_loss, _) if self.tolerance.is_some_and(|share| least_loss > share * whole) => {
                Outcome::Regression
            }
            (least_loss, _) if least_loss > 0.0 => Outcome::Worse,
            (_, most_loss) if most_loss < 0.0 => Outcome::Better,
            _ => Outcome::Unclear,
        }
    }

    fn labels(&self, outcome: Outcome) -> Vec<&str> {
        let pairs = self.pairs.iter().filter(|pair| pair.outcome == outcome);
        pairs.map(|pair| self.sides[0].configs[pair.configs[0]].label.as_str()).collect()
    }

    pub fn has_regressed(&self) -> bool {
        self.pairs.iter().any(|pair| matches!(pair.outcome, Outcome::Regression | Outcome::Broken))
    }

    /// Whether any experiment had the runs that a verdict takes.
    pub fn has_verdict(&self) -> bool {
        self.pairs.iter().any(|pair| pair.outcome != Outcome::Undecided)
    }

    pub fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        terminal::write(&self.document(Medium::Terminal), out)
    }

    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        markdown::write(&self.document(Medium::Markdown), out)
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let entry = |pair: &Pair| {
            let experiment = self.sides[0].configs[pair.configs[0]].experiment;
            let [a, b] = pair.summaries;
            json!({"name": experiment.name, "params": experiment.params, "a": a, "b": b, "comparison": pair.contrast, "outcome": pair.outcome})
        };
        let side = |at: usize| {
            let side = &self.sides[at];
            json!({"dir": side.first.dir.to_string_lossy(), "energy_scope": side.scope(), "simulated": side.is_simulated(), "unmatched": self.unmatched(at)})
        };
        let document = json!({
            "format": 1, "a": side(0), "b": side(1), "metric": self.reading.metric, "better": self.better,
            "interval": self.confidence, "fail_above": self.tolerance, "regressed": self.has_regressed(),
            "caveats": self.caveats(), "experiments": self.pairs.iter().map(entry).collect::<Vec<_>>(),
        });
        json::write_document(&document, out)
    }

    fn unmatched(&self, side: usize) -> Vec<&str> {
        let matched: BTreeSet<usize> = self.pairs.iter().map(|pair| pair.configs[side]).collect();
        let configs = self.sides[side].configs.iter().enumerate();
        configs.filter(|(at, _)| !matched.contains(at)).map(|(_, config)| config.label.as_str()).collect()
    }

    fn caveats(&self) -> Vec<String> {
        let [a, b] = self.sides.each_ref().map(|side| document::caveats(side, &[]));
        let own = |name: &str, lines: &[String], others: &[String]| -> Vec<String> {
            lines.iter().filter(|line| !others.contains(line)).map(|line| format!("{name}: {line}")).collect()
        };
        let machines = self.sides[0].machines().next().zip(self.sides[1].machines().next());
        let differences =
            machines.map(|(earlier, later)| later.differences(earlier)).filter(|found| !found.is_empty());
        let hardware = differences.map(|found| format!("The hardware differs: in B {}.", list(&found, 4)));
        let shared = a.iter().filter(|line| b.contains(line)).cloned();
        shared.chain(own("A", &a, &b)).chain(own("B", &b, &a)).chain(hardware).collect()
    }

    fn verdicts(&self) -> Vec<String> {
        let title = &self.reading.title;
        let percent = text::percent(self.tolerance.unwrap_or_default());
        let kinds = [
            (Outcome::Regression, format!("Regression in {title}, clearly beyond {percent}")),
            (Outcome::Broken, "Completed in A, but fails in B".to_owned()),
            (Outcome::Worse, format!("Worse {title} in B")),
            (Outcome::Better, format!("Better {title} in B")),
            (Outcome::Unclear, format!("No clear change in {title}")),
            (Outcome::Undecided, "Too few runs to judge (it takes 2 on each side)".to_owned()),
        ];
        let line = |(outcome, words): (Outcome, String)| {
            let labels = Some(self.labels(outcome)).filter(|labels| !labels.is_empty())?;
            Some(format!("{words}: {}.", list(&labels, 5)))
        };
        let passes = self.tolerance.is_some() && self.has_verdict() && !self.has_regressed();
        let unjudged = match self.labels(Outcome::Undecided).len() {
            0 => String::new(),
            count => format!(", but {} could not be judged", text::counted(count, "experiment")),
        };
        let passes = passes.then(|| format!("Nothing is clearly worse by more than {percent}{unjudged}."));
        passes.into_iter().chain(kinds.into_iter().filter_map(line)).collect()
    }

    fn document(&self, medium: Medium) -> Document {
        let [a, b] = self.sides.each_ref().map(|side| side.first.dir.display());
        let only = [(0, "A"), (1, "B")].map(|(side, name)| (name, self.unmatched(side)));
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
            legend: self.has_verdict().then_some(legend).into_iter().collect(),
            sections: only.into_iter().collect(),
        }
    }

    fn table(&self, medium: Medium) -> Table {
        let reading = &self.reading;
        let configs: Vec<usize> = self.pairs.iter().map(|pair| pair.configs[0]).collect();
        let mut columns = document::names(&self.sides[0], &configs, medium);
        let each =
            |cell: &dyn Fn(&Pair) -> String| self.pairs.iter().map(cell).collect::<Vec<_>>().into_iter();
        let counts = |pair: &Pair| {
            pair.summaries.map(|summary| summary.map_or(0, |summary| summary.n).to_string()).join(", ")
        };
        columns.push(Column::numbers("n", "", Role::Main, each(&counts)));
        for (side, name) in ["A", "B"].into_iter().enumerate() {
            let cell = |pair: &Pair| {
                pair.summaries[side].map_or(ABSENT.into(), |summary| reading.with_margin(&summary))
            };
            columns.push(Column::numbers(name, &reading.unit, Role::Main, each(&cell)));
        }
        let ratios: Vec<_> = self.pairs.iter().map(|pair| pair.contrast).collect();
        columns.push(Column::numbers(
            "B vs A",
            "",
            Role::Main,
            document::contrasts(reading, &ratios).into_iter(),
        ));
        let note = |pair: &Pair| match pair.outcome {
            Outcome::Regression => "REGRESSED",
            Outcome::Broken => "FAILED",
            Outcome::Worse => "worse",
            Outcome::Better => "better",
            Outcome::Unclear | Outcome::Undecided => "",
        };
        columns.push(Column::text("", Role::Main, each(&|pair| note(pair).into())));
        Table::new(columns)
    }
}

/// By default the first run's own choice, so that a meter lost since then is no silent change of subject.
fn choose_metric<'a>(sides: &[Results; 2], measure: &'a Measure) -> anyhow::Result<&'a str> {
    let metric =
        measure.metric.as_deref().or_else(|| sides[0].leading_metrics().next()).unwrap_or(metric::WALL);
    let [a, b] = sides.each_ref().map(|side| side.first);
    if sides[0].derived.is_scoped(metric) && !share_scope(a, b) {
        refuse!(
            "the energy scope of {} is {} and that of {} is {}, so their {metric} cannot be compared; choose another, \
             such as --metric {}",
            a.dir.display(),
            describe_scope(a.scope()),
            b.dir.display(),
            describe_scope(b.scope()),
            metric::WALL
        );
    }
    for side in sides {
        check_metric(&side.first.dir.to_string_lossy(), metric, side)?;
    }
    Ok(metric)
}
