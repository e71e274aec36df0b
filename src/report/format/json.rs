//! JSON at full precision. Experiments are written one at a time, however many there are.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::judge::Standing;
use crate::record::NodeStatus;
use crate::report::analysis::{
    ChosenRun, Effect, Front, Group, Report, Savings, SearchSummary, Time, Verdict, Where,
};
use crate::report::config::{Config, Trial};
use crate::report::document;
use crate::report::results::Results;
use crate::stats::{Contrast, Summary};

#[derive(Serialize)]
struct Whole<'a> {
    #[serde(flatten)]
    head: Value,
    experiments: Experiments<'a>,
}

struct Experiments<'a> {
    report: &'a Report<'a>,
    per_run: bool,
}

#[derive(Serialize)]
struct JsonExperiment<'a> {
    name: &'a str,
    params: &'a crate::study::Params,
    metrics: std::collections::BTreeMap<&'static str, Summary>,
    verdict: Verdict,
    comparison: Option<Contrast>,
    counts: Map<String, Value>,
    warnings: std::collections::BTreeSet<&'a str>,
    outliers: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Vec<Value>>,
}

impl Serialize for Experiments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Report { results, answer, .. } = self.report;
        serializer.collect_seq(results.configs.iter().enumerate().map(|(at, config)| {
            let summary = |(metric, _)| Some((metric, results.summary(config, metric)?));
            JsonExperiment {
                name: &config.experiment.name,
                params: &config.experiment.params,
                metrics: config.measured().filter_map(summary).collect(),
                verdict: answer.verdicts[at],
                comparison: answer.contrasts[at],
                counts: counts(config),
                warnings: config.warning_codes(),
                outliers: answer.outliers(config).iter().map(|trial| trial.id).collect(),
                runs: self.per_run.then(|| config.trials.iter().map(|trial| run(results, trial)).collect()),
            }
        }))
    }
}

pub fn write(report: &Report, per_run: bool, out: &mut dyn Write) -> io::Result<()> {
    write_document(&Whole { head: head(report), experiments: Experiments { report, per_run } }, out)
}

pub fn write_document(document: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, document)?;
    writeln!(out)
}

/// Experiments are referred to by their position in `experiments`.
fn head(report: &Report) -> Value {
    let Report { results, answer, .. } = report;
    let findings = report.findings();
    let group = |group: &Group| {
        let label = group.best.map(|best| &results.configs[best].label);
        let mut entry = json!({"by": group.params, "best": group.best, "best_label": label, "tied": answer.with(group, Verdict::Tied), "baseline": group.baseline});
        if let Some(searched) = &group.search {
            entry["search"] = search(results, searched);
            if searched.against.is_some() {
                entry["front"] = json!(searched.front);
            }
        }
        entry["limits_shown"] = json!(answer.are_limits_shown(group));
        entry
    };
    let front = |front: &Front| {
        let mut entry =
            json!({"against": front.reading.metric, "better": front.better, "front": front.members});
        if !report.question.by.is_empty() {
            entry["by"] = json!(answer.groups[front.group].params);
        }
        entry
    };
    json!({
        "format": 1,
        "name": results.first.study.name,
        "sources": results.runs.iter().map(|run| json!({"dir": run.shown_dir(), "status": run.status()})).collect::<Value>(),
        "caveats": report.caveats(),
        "energy_scope": results.scope(),
        "simulated": results.is_simulated(),
        "interval": results.confidence,
        "excluded_warnings": results.filter.exclude,
        "included_warnings": results.filter.include,
        "until": Savings::of(results),
        "time": Time::of(results.runs),
        "definitions": results.derived.definitions,
        "cost": Some(results.derived.cost).filter(|cost| *cost != Default::default()),
        "answer": {
            "headline": document::headline(report, &findings).iter().map(|sentences| sentences.join(" ")).collect::<Value>(),
            "metric": answer.reading.metric,
            "better": answer.better,
            "limits": answer.limits.iter().map(ToString::to_string).collect::<Value>(),
            "blocks": answer.model.blocks,
            "start_effects": answer.model.has_start_effects(),
            "unpooled": answer.model.unpooled,
            "moderated": answer.model.is_moderated(),
            "groups": answer.groups.iter().map(group).collect::<Value>(),
        },
        "effects": findings.effects.iter().map(|found| effect(results, found)).collect::<Value>(),
        "pareto": findings.fronts.iter().map(front).collect::<Value>(),
        "drift": {"order": findings.checks.order, "per_celsius": findings.checks.temperature, "server_life": findings.checks.life},
        "devices": findings.checks.devices.as_ref().map(places),
        "hosts": findings.checks.hosts.as_ref().map(places),
        "methods": document::methods(report),
    })
}

fn search(results: &Results, searched: &SearchSummary) -> Value {
    let step = |step: &ChosenRun| json!({"id": step.trial(results).id, "experiment": step.config, "purpose": step.purpose});
    json!({
        "runs": searched.runs,
        "candidates": searched.candidates,
        "settled": searched.settled,
        "probes": searched.probes(),
        "drift": searched.drift,
        "confirming_runs": searched.confirming,
        "never_run": searched.candidates - searched.tried(),
        "seconds": searched.seconds,
        "runs_saved": searched.runs_saved(),
        "estimated_seconds_saved": searched.seconds_saved(),
        "order": searched.steps.iter().map(step).collect::<Value>(),
    })
}

fn effect(results: &Results, effect: &Effect) -> Value {
    let param = &results.params[effect.param];
    let level =
        |(level, found): &(usize, Contrast)| json!({"value": param.levels[*level], "comparison": found});
    let levels: Value = effect.levels.iter().map(level).collect();
    json!({"param": param.name, "reference": param.levels[effect.reference], "confounded": effect.confounded, "levels": levels})
}

fn places(found: &Where) -> Value {
    let effects: Value =
        found.effects.iter().map(|(name, effect)| json!({"name": name, "comparison": effect})).collect();
    json!({"count": found.count, "p_value": found.p_value, "effects": effects})
}

fn counts(config: &Config) -> Map<String, Value> {
    use NodeStatus::{Completed, Failed, Interrupted, Pending, Running, Skipped};
    let statuses = [Completed, Failed, Interrupted, Skipped, Running, Pending]
        .map(|status| (status.name(), config.count(status)));
    let left_out = [("excluded", Standing::Excluded), ("spoiled", Standing::Spoiled)]
        .map(|(name, standing)| (name, config.with(standing).count()));
    statuses.into_iter().chain(left_out).map(|(name, count)| (name.to_owned(), count.into())).collect()
}

fn run(results: &Results, trial: &Trial) -> Value {
    let (state, outcome) = (trial.state, &trial.state.outcome);
    json!({
        "id": trial.id,
        "cycle": trial.cycle,
        "status": outcome.status,
        "run": results.runs[trial.source].shown_dir(),
        "host": state.host.as_deref(),
        "device": state.device,
        "engine_start": outcome.engine_start,
        "started_at": state.started_at,
        "excluded": trial.standing == Standing::Excluded,
        "spoiled": trial.standing == Standing::Spoiled,
        "purpose": trial.purpose(),
        "error": outcome.error,
        "metrics": trial.metrics,
        "warnings": outcome.warnings,
    })
}
