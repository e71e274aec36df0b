//! A methods paragraph, made only of what the run recorded.

use std::collections::BTreeSet;

use super::caveats::SIMULATED;
use super::sensors;
use super::setup::setup;
use crate::judge::Standing;
use crate::plan::NodeKind;
use crate::record::text::{self, list};
use crate::record::{Machine, NodeStatus, Served, describe_meters, metric};
use crate::report::analysis::Report;
use crate::report::reading::Reading;
use crate::report::results::{Results, describe_scope};
use crate::stats::{self, Blocks, Confidence, Scale};
use crate::store::RunFolder;
use crate::study::{Cost, KeepEngine, Order, Window};

pub fn methods(report: &Report) -> String {
    let results = &report.results;
    let mut designs: Vec<String> =
        results.runs.iter().map(|run| format!("{} {}{}", design(run), gaps(run), load(run))).collect();
    designs.dedup();
    let pooled = (results.runs.len() > 1)
        .then(|| format!("Results are pooled from {} runs of the study.", results.runs.len()));
    let parts =
        [Some(hardware(results)), software(results), Some(setup(results)), pooled, Some(designs.join(" "))];
    let measures = [Some(energy(results)), baseline(results), cost(results), formulas(results)];
    let parts = parts.into_iter().chain(measures).chain([
        Some(statistics(report)),
        grading(results),
        Some(exclusions(results)),
    ]);
    parts.flatten().collect::<Vec<_>>().join(" ")
}

fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    items.collect::<BTreeSet<_>>().into_iter().collect()
}

fn hardware(results: &Results) -> String {
    let starts = || results.trials().filter_map(|(_, trial)| trial.state.started_at);
    let [first, last] =
        [starts().min(), starts().max()].map(|time| time.map(|time| time.strftime("%F").to_string()));
    let when = match (first, last) {
        (Some(first), Some(last)) if first != last => format!(" from {first} to {last}"),
        (Some(day), _) => format!(" on {day}"),
        _ => return "No experiment has run yet.".to_owned(),
    };
    let machines = distinct(results.machines().map(Machine::describe));
    format!(
        "Measured{when} on {}.",
        if machines.is_empty() { "an unrecorded machine".into() } else { list(&machines, 4) }
    )
}

fn software(results: &Results) -> Option<String> {
    let engines =
        distinct(results.trials().filter_map(|(_, trial)| trial.state.outcome.engine_version.clone()));
    let commits = distinct(results.machines().filter_map(|machine| machine.git_commit.clone()));
    let served = || results.trials().filter_map(|(_, trial)| trial.state.outcome.served.as_ref());
    let models = distinct(served().map(|served| served.model.clone()));
    let settings = |served: &Served| {
        Vec::from_iter(served.sampling.iter().map(|(name, value)| format!("{name}={value}")))
    };
    let sampling = distinct(served().map(|served| settings(served).join(" ")).filter(|all| !all.is_empty()));
    let sentences = [
        ("Engine version", engines),
        ("Model served", models),
        ("Sampling", sampling),
        ("Commit of the study", commits),
    ]
    .into_iter();
    let sentences = sentences
        .filter(|(_, found)| !found.is_empty())
        .map(|(kind, found)| format!("{kind}: {}.", list(&found, 4)));
    sentences.reduce(|one, other| format!("{one} {other}"))
}

fn design(run: &RunFolder) -> String {
    let execution = &run.study.execution;
    let seed = execution.seed.map(|seed| format!(" (seed {seed})")).unwrap_or_default();
    let order = match execution.order {
        Order::Interleave => "in the same order each cycle",
        Order::Sequential => "with all cycles of an experiment in a row",
        Order::Reverse => "in an order reversed each cycle",
        Order::Shuffle => &format!("in an order shuffled anew each cycle{seed}"),
        Order::LatinSquare => "in the order of a Williams Latin square",
    };
    let experiments = text::counted(run.study.experiments.len(), "experiment");
    let cycles = text::counted(execution.cycles as usize, "cycle");
    let lanes = match run.nodes().map(|(node, _)| node.lane).max() {
        Some(last) if last > 0 => format!(", shared among {} lanes", last + 1),
        _ => String::new(),
    };
    let until = execution.until.as_ref().map(|until| {
        let (metric, percent, most) = (&until.metric, text::percent(until.precision), until.max_cycles);
        format!(" Each was then repeated until the interval of {metric} was within ±{percent}, up to {most} cycles.")
    });
    let starts_engine = run.study.experiments.iter().any(|each| each.own_engine().is_some());
    let starts = match execution.keep_engine {
        _ if !starts_engine => "",
        KeepEngine::Run => " The engine was started anew for each run.",
        KeepEngine::Cycle if execution.search.is_some() => {
            " Servers were kept between runs, and each confirming run had a start of its own."
        }
        KeepEngine::Cycle => " Each server was started once in each cycle, and kept between its runs.",
        KeepEngine::Study => " Each server was kept between its runs, across cycles.",
    };
    if let Some(search) = execution.search {
        let (aim, numbers) = match run.study.question.against {
            Some(_) => ("a front", ""),
            None => ("a winner", " The winner's numbers are from full runs made after it was chosen."),
        };
        return format!(
            "The study has {experiments}, among which a Bayesian search chose each run{lanes}, until it had {aim} \
             within {} of the best or had made {}.{numbers}{starts}",
            text::percent(search.tolerance),
            text::counted(search.max_runs as usize, "run")
        );
    }
    format!("The study has {experiments} in {cycles}, {order}{lanes}.{}{starts}", until.unwrap_or_default())
}

fn load(run: &RunFolder) -> String {
    let mut workloads = run.study.experiments.iter().filter_map(|experiment| experiment.workload.as_ref());
    let is_current = run.nodes().all(|(node, state)| run.former_method(node, state).is_none());
    let is_steady = is_current && workloads.any(|load| load.window == Window::Steady && load.trace.is_none());
    let steady =
        is_steady.then_some(" Steady windows were cut from a load that went on before and after them.");
    let heated = run.study.execution.heat_up.filter(|_| run.study.has_engine()).map(|heat| {
        let (within, most) = (heat.within_celsius, text::duration(heat.max_seconds));
        format!(" Warm-up lasted until the temperature stood still within {within} °C (at most {most}).")
    });
    format!("{}{}", steady.unwrap_or_default(), heated.unwrap_or_default())
}

fn gaps(run: &RunFolder) -> String {
    let execution = &run.study.execution;
    let ended = run.nodes().filter(|(_, state)| state.status() == NodeStatus::Completed);
    let (mut waited, mut cut_short) = (0, 0);
    for (node, state) in ended {
        if let (NodeKind::Gap { seconds, .. }, Some(own)) = (node.kind, state.outcome.waited_seconds) {
            waited += 1;
            cut_short +=
                usize::from(own + state.outcome.credited_seconds.unwrap_or_default() < 0.99 * seconds);
        }
    }
    if waited == 0 {
        return "No gaps were waited between runs.".to_owned();
    }
    let mut sentence =
        format!("Runs were separated by gaps of {}", text::duration(execution.config_gap_seconds));
    if execution.cycle_gap_seconds > 0.0 {
        sentence += &format!(", and rounds by a further {}", text::duration(execution.cycle_gap_seconds));
    }
    if let Some(cool) = execution.cool_down {
        let (within, most) = (cool.within_celsius, text::duration(cool.max_seconds));
        sentence += &format!(", extended until the devices were within {within} °C of idle (at most {most})");
    }
    if cut_short > 0 {
        sentence += &format!("; {cut_short} of {} ended early", text::counted(waited, "gap"));
    }
    sentence + "."
}

fn energy(results: &Results) -> String {
    if !results.metrics.contains(metric::ENERGY) {
        return "Energy was not measured.".to_owned();
    }
    let is_nvidia = results.machines().any(|machine| machine.driver.is_some());
    let part = |part: &String| match part.as_str() {
        "gpu" if is_nvidia => "the GPUs (NVML)".to_owned(),
        "gpu" => "the GPUs".to_owned(),
        "cpu" => "the CPU packages (RAPL)".to_owned(),
        "dram" => "DRAM (RAPL)".to_owned(),
        other => format!("the outside meter {}", other.strip_prefix("meter.").unwrap_or(other)),
    };
    // A journal of format 1 has only the scope, and not how it was read.
    let parts = describe_meters(results.counted().flat_map(|trial| &trial.state.outcome.meters))
        .unwrap_or_else(|| results.scope().iter().map(part).collect::<Vec<_>>().join(" and "));
    let window = match results.counted().filter(|trial| trial.value(metric::MEASURED_PHASE).is_some()).count()
    {
        0 => "the whole of each run",
        marked if marked == results.counted().count() => "each run's measured phase only",
        _ => "the measured phase where a run marked one, else the whole run",
    };
    let simulated =
        if results.is_simulated() { format!(" It comes from a {SIMULATED}.") } else { String::new() };
    format!("Energy is that of {parts}, over {window}.{simulated} {}", sensors::trust(results))
}

fn baseline(results: &Results) -> Option<String> {
    let sessions = results.runs.iter().flat_map(|run| &run.history.sessions);
    let watts: Vec<f64> =
        sessions.flat_map(|session| &session.baselines).filter_map(|idle| idle.baseline.watts).collect();
    let mean = stats::mean(&watts).filter(|_| results.metrics.contains(metric::NET_ENERGY))?;
    let idle = Reading::new(metric::IDLE_POWER, [mean]).quantity(mean);
    let idle =
        if watts.len() > 1 { format!("{idle} on average over {} baselines", watts.len()) } else { idle };
    Some(format!("Net energy is gross energy less the idle power measured beforehand ({idle})."))
}

fn cost(results: &Results) -> Option<String> {
    let Cost { usd_per_kwh, usd_per_gpu_hour, grams_per_kwh, pue } = results.derived.cost;
    let kwh = format!(
        "the window's gross energy in the scope {}, times a PUE of {pue},",
        describe_scope(results.scope())
    );
    let prices = [
        usd_per_kwh.map(|price| format!("{kwh} at {price} USD per kWh")),
        usd_per_gpu_hour.map(|price| format!("the window's GPU-hours at {price} USD each")),
    ];
    let prices = prices.into_iter().flatten().reduce(|energy, hours| format!("{energy}, plus {hours}"));
    let dollars =
        prices.filter(|_| results.metrics.contains(metric::USD)).map(|prices| format!("Cost is {prices}."));
    let carbon = grams_per_kwh.filter(|_| results.metrics.contains(metric::CARBON)).map(|grams| {
        format!(
            "Carbon is {kwh} at {grams} g CO2e per kWh. It is the operational carbon of what was measured: \
             it leaves out the making of the hardware, and whatever is outside that scope and window."
        )
    });
    dollars.into_iter().chain(carbon).reduce(|one, other| format!("{one} {other}"))
}

fn formulas(results: &Results) -> Option<String> {
    let definitions = results.derived.definitions.iter();
    let mut each: Vec<String> =
        definitions.filter_map(|own| Some(format!("{} = {}", own.name, own.formula.as_ref()?))).collect();
    if results.metrics.contains(metric::EDP_PER_TOKEN) {
        each.push(format!("{} = {} / {}", metric::EDP_PER_TOKEN, metric::PER_TOKEN, metric::THROUGHPUT));
    }
    (!each.is_empty()).then(|| format!("Worked out for each run before any statistics: {}.", each.join("; ")))
}

fn statistics(report: &Report) -> String {
    let model = &report.answer.model;
    let intervals = match report.results.confidence {
        Confidence::Plain => "Means have Student's 95% intervals.",
        Confidence::Widened => {
            "Intervals are Student's, computed at 97.5% to cover about 95% despite the stopping rule."
        }
    };
    if !report.answer.contrasts.iter().flatten().any(|contrast| contrast.ci95.is_some()) {
        return intervals.to_owned();
    }
    let scale = if model.scale == Scale::Ratio { "the logarithm of " } else { "" };
    let blocks = match model.blocks {
        Blocks { cycles: true, places: true } => " with cycles and devices as blocks",
        Blocks { cycles: true, places: false } => " with cycles as blocks",
        Blocks { cycles: false, places: true } => " with devices as blocks",
        Blocks { cycles: false, places: false } => "",
    };
    let method = match model.unpooled {
        _ if model.is_moderated() => format!("by Welch's method on moderated variances{blocks}"),
        _ if !model.is_pooled() => "by Welch's method, as their variances differ".to_owned(),
        0 => format!("by their pooled variance{blocks}"),
        noisy => format!(
            "by their pooled variance{blocks} (Welch's method for {})",
            text::counted(noisy, "noisier one")
        ),
    };
    let title = &report.answer.reading.title;
    let starts = match model.has_start_effects() {
        true => " Runs on one start of an engine share a random effect, as in a split-plot design.",
        false => "",
    };
    format!(
        "{intervals} Experiments are compared on {scale}{title} {method}, with Bonferroni's correction.{starts}"
    )
}

fn grading(results: &Results) -> Option<String> {
    let counts = distinct(
        results.trials().filter_map(|(_, trial)| Some(trial.grades.as_ref()?.tally()[1].to_string())),
    );
    (!counts.is_empty()).then(|| {
        format!(
            "Accuracy is over {} questions, pooled among runs that differ only in GPU settings, with Agresti and Coull's \
             interval. It is compared question by question, and its error is added to that of what rests on it.",
            list(&counts, 4)
        )
    })
}

fn exclusions(results: &Results) -> String {
    let failed: usize = results.configs.iter().map(|config| config.count(NodeStatus::Failed)).sum();
    let failed =
        (failed > 0).then(|| format!("The means leave out {}. ", text::counted(failed, "failed run")));
    let excluded = match results.count(Standing::Excluded) {
        0 => "No run was excluded by hand.".to_owned(),
        count => format!(
            "Excluded for the warning {}: {}.",
            results.filter.exclude.join(" or "),
            text::counted(count, "run")
        ),
    };
    let spoiled = results.count(Standing::Spoiled);
    let spoiled = (spoiled > 0)
        .then(|| format!("The means leave out {} that a warning spoiled. ", text::counted(spoiled, "run")));
    failed.unwrap_or_default() + &spoiled.unwrap_or_default() + &excluded
}
