use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::attempts::{self, LiveAttempt};
use super::{output, runs};
use crate::process::{PREPARE_LOG, SCORE_LOG, STDERR_LOG, tree};
use crate::record::{Exit, Failure, NodeStatus, text};
use crate::slurm::{JobState, Sighting};
use crate::store::{self, Holder, Manifest, Prefer, Run};

const DEFAULT_STALL_SECONDS: &str = "300";
const LISTED: usize = 10;

/// Show a run as it stands now, live or not
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  llem status\n  llem status --check-stall=600 || echo 'look at the run'")]
pub struct Args {
    /// The run's folder [default: the newest run under results/]
    dir: Option<PathBuf>,
    /// Print the manifest, current at this moment
    #[arg(long)]
    json: bool,
    /// Exit with 3 if an attempt has made no progress for this long [default: 300]
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, require_equals = true, default_missing_value = DEFAULT_STALL_SECONDS, value_parser = seconds)]
    check_stall: Option<f64>,
}

fn seconds(word: &str) -> Result<f64, &'static str> {
    word.parse().ok().filter(|seconds: &f64| *seconds >= 0.0).ok_or("expected a number of seconds")
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let dir = store::find_run(args.dir.as_deref(), Prefer::Newest)?;
    let (run, jobs) = runs::open_with_jobs(&dir)?;
    let stall_seconds = args.check_stall.or(DEFAULT_STALL_SECONDS.parse().ok()).unwrap_or_default();
    let live = attempts::look(&run, stall_seconds);
    if args.json {
        let activity = live.iter().map(|attempt| (attempt.id, json!(attempt))).collect();
        let job = |seen: &Sighting| json!({"id": seen.job.id, "role": seen.job.role.to_string(), "state": seen.state});
        output::json(&Manifest {
            run: &run,
            activity,
            jobs: (!jobs.is_empty()).then(|| jobs.iter().map(job).collect()),
        })?;
    } else {
        let lines =
            [overview(&run), job_lines(&jobs), now(&run, &live), failures(&run), next_steps(&run)].concat();
        output::stream(|out| lines.iter().try_for_each(|line| writeln!(out, "{}", text::printable(line))))?;
    }
    let stalled = live.iter().find(|attempt| attempt.is_stalled()).filter(|_| args.check_stall.is_some());
    let Some(stalled) = stalled else { return Ok(Exit::SUCCESS) };
    output::note(&format!("{} is stalled. Its logs are in {}", stalled.label, stalled.dir.display()));
    output::note(&format!(
        "Fail it and go on with `{0} --skip={1}`, or stop the run with `{0}`.",
        run.command("stop"),
        stalled.id
    ));
    output::note("To have llem do that itself, set execution.stall_seconds.");
    Ok(Exit::STALLED)
}

fn overview(run: &Run) -> Vec<String> {
    let standing = run.standing();
    let holder =
        (run.live && run.history.jobs.is_empty()).then(|| format!(" under {}", Holder::describe(&run.dir)));
    let mut lines =
        vec![format!("{}: {}{}", run.study.name, standing.status.name(), holder.unwrap_or_default())];
    lines.push(format!("Folder:   {}", run.dir.display()));
    lines.extend(standing.abort_reason.map(|reason| format!("Reason:   {reason}")));
    let runs = || run.nodes().filter(|(node, _)| node.is_experiment()).map(|(_, state)| state);
    let others = [
        NodeStatus::Running,
        NodeStatus::Failed,
        NodeStatus::Interrupted,
        NodeStatus::Skipped,
        NodeStatus::Pending,
    ];
    let counts =
        others.map(|status| (runs().filter(|state| state.status() == status).count(), status.name()));
    let counts: String = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, name)| format!(", {count} {name}"))
        .collect();
    lines.push(format!("Progress: {}{counts}", run.tally()));
    let mut warnings: BTreeMap<&str, usize> = BTreeMap::new();
    for warning in runs().flat_map(|state| &state.outcome.warnings) {
        *warnings.entry(&warning.code).or_default() += 1;
    }
    let warnings: Vec<String> = warnings.iter().map(|(code, count)| format!("{code} ({count})")).collect();
    lines.extend((!warnings.is_empty()).then(|| format!("Warnings: {}", warnings.join(", "))));
    let process =
        Holder::read(&run.dir).filter(|_| run.live).and_then(|holder| tree::living(holder.identity));
    let suspended = process.filter(|process| process.state == 'T').map(|process| process.identity.pid);
    lines.extend(
        suspended
            .map(|pid| format!("llem is suspended, and starts nothing until `fg` or `kill -CONT {pid}`.")),
    );
    lines
}

fn job_lines(jobs: &[Sighting]) -> Vec<String> {
    let mut by_state: BTreeMap<JobState, Vec<String>> = BTreeMap::new();
    for seen in jobs {
        by_state.entry(seen.state).or_default().push(format!("{} ({})", seen.job.role, seen.job.id));
    }
    let line = |(state, jobs): (JobState, Vec<String>)| {
        let more = if jobs.len() > 4 { ", …" } else { "" };
        format!("Jobs:     {} {}: {}{more}", jobs.len(), state.name(), jobs[..jobs.len().min(4)].join(", "))
    };
    by_state.into_iter().map(line).collect()
}

fn now(run: &Run, live: &[LiveAttempt]) -> Vec<String> {
    let mut lines: Vec<String> = live.iter().take(LISTED).flat_map(LiveAttempt::lines).collect();
    lines.extend((live.len() > LISTED).then(|| format!("… and {} more attempts", live.len() - LISTED)));
    let gaps = run
        .plan
        .nodes()
        .filter(|(index, node)| node.is_gap() && run.state(*index).status() == NodeStatus::Running);
    lines.extend(gaps.take(LISTED).map(|(index, node)| {
        format!(
            "Now:      {} before {}",
            node.label(&run.study),
            run.plan[run.plan.owner(index)].label(&run.study)
        )
    }));
    lines
}

fn failures(run: &Run) -> Vec<String> {
    let failed: Vec<_> = run.nodes().filter(|(_, state)| state.status() == NodeStatus::Failed).collect();
    let mut lines = Vec::new();
    for (node, state) in failed.iter().take(LISTED) {
        lines.push(format!(
            "Failed:   {}: {}",
            node.label(&run.study),
            state.outcome.error.as_deref().unwrap_or_default()
        ));
        let log = match state.outcome.failure {
            Some(Failure::Prepare) => PREPARE_LOG,
            Some(Failure::Score) => SCORE_LOG,
            _ => STDERR_LOG,
        };
        lines.extend(
            state.dir.as_ref().map(|dir| format!("          {}", run.dir.join(dir).join(log).display())),
        );
    }
    lines.extend((failed.len() > LISTED).then(|| format!("          … and {} more", failed.len() - LISTED)));
    lines
}

fn next_steps(run: &Run) -> Vec<String> {
    let go_on = run.next_command();
    let steps = [
        run.live.then(|| run.command("stop")),
        (!run.live && !run.is_finished()).then(|| go_on.clone()),
        (!run.live && run.has(NodeStatus::Failed)).then(|| format!("{go_on} --retry-failed")),
        (run.progress().0 > 0).then(|| run.command("report")),
    ];
    let labels = std::iter::once("Next:").chain(std::iter::repeat(""));
    labels.zip(steps.into_iter().flatten()).map(|(label, step)| format!("{label:10}{step}")).collect()
}
