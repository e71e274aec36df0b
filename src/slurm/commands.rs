//! Slurm's command-line tools.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};

/// They retry for a long time when the controller is down.
const PATIENCE: Duration = Duration::from_secs(120);

/// Returns what the tool printed, or fails with its own message.
fn call(tool: &str, arguments: &[String]) -> anyhow::Result<String> {
    let command = duct::cmd(tool, arguments).stdin_null().stdout_capture().stderr_capture().unchecked();
    let handle = command.start().map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("`{tool}` was not found on PATH; run this on a login node of the Slurm cluster")
        }
        _ => anyhow!("cannot start `{tool}`: {error}"),
    })?;
    let Some(output) = handle.wait_timeout(PATIENCE).with_context(|| format!("cannot wait for `{tool}`"))?
    else {
        let _ = handle.kill();
        bail!(
            "`{tool}` did not answer in {} s; check the controller with `scontrol ping`",
            PATIENCE.as_secs()
        );
    };
    if !output.status.success() {
        bail!("`{tool}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Returns the job's id.
pub(super) fn sbatch(arguments: &[String]) -> anyhow::Result<String> {
    let printed = call("sbatch", arguments)?;
    // A site's wrapper may print more around it.
    let ids = printed.lines().rev().filter_map(|line| line.split(';').next()?.split_whitespace().last());
    let id = ids.into_iter().find(|id| id.parse::<u64>().is_ok());
    id.map(str::to_owned).with_context(|| format!("`sbatch` printed no job id: {:?}", printed.trim()))
}

/// The id and state of each job and array task that Slurm still knows.
pub(super) fn squeue(ids: &[&str]) -> anyhow::Result<Vec<(String, String)>> {
    let arguments =
        ["--noheader", "--array", "--states=all", "--format=%i %T", &format!("--jobs={}", ids.join(","))];
    let printed = match call("squeue", &arguments.map(String::from)) {
        Err(error) if error.to_string().contains("Invalid job id") => String::new(),
        printed => printed?,
    };
    let pairs = printed.lines().filter_map(|line| line.trim().split_once(' '));
    Ok(pairs.map(|(id, state)| (id.to_owned(), state.to_owned())).collect())
}

pub fn cancel(ids: &[String]) -> anyhow::Result<()> {
    if ids.is_empty() { Ok(()) } else { call("scancel", &[&["--quiet".to_owned()], ids].concat()).map(drop) }
}

pub fn requeue(id: &str) -> anyhow::Result<()> {
    call("scontrol", &["requeue".into(), id.into()]).map(drop)
}
