//! llem's end of a keeper.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use serde::de::DeserializeOwned;

use super::protocol::{self, Job, Limits, Order, Report, Urgency};
use crate::record::Identity;
use crate::sys;

/// Reaches a lane's attempt from another thread, before or after its keeper has the job.
#[derive(Clone, Default)]
pub struct Remote(Arc<Mutex<Line>>);

#[derive(Default)]
struct Line {
    /// The keeper's lifeline: when it closes, the keeper ends everything.
    pipe: Option<PipeWriter>,
    ending: Option<Urgency>,
}

impl Line {
    fn send(&mut self, order: &Order) {
        // A keeper that has died shows as a missing report.
        let _ = self.pipe.as_mut().map(|pipe| protocol::send(pipe, order));
    }
}

impl Remote {
    fn line(&self) -> MutexGuard<'_, Line> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn end(&self, urgency: Urgency) {
        let mut line = self.line();
        line.ending = line.ending.max(Some(urgency));
        line.send(&Order::End(urgency));
    }

    pub fn is_ending(&self) -> bool {
        self.line().ending.is_some()
    }

    /// Forgets an order to end, which was meant for the last attempt.
    pub fn rearm(&self) {
        self.line().ending = None;
    }

    pub fn report_progress(&self) {
        self.line().send(&Order::Progress);
    }
}

/// Runs one job at a time. Dropping it ends the job, and waits until nothing of it is left.
pub struct Keeper {
    pub identity: Identity,
    handle: duct::Handle,
    reports: BufReader<PipeReader>,
    remote: Remote,
}

impl Keeper {
    /// The keeper shares `lock` for as long as it lives.
    pub fn start(lock: &Path, remote: &Remote) -> anyhow::Result<Self> {
        Self::spawn(duct::cmd!(sys::SELF_EXE, "__keeper", lock).stderr_null(), remote)
    }

    fn spawn(command: duct::Expression, remote: &Remote) -> anyhow::Result<Self> {
        let spawn = || {
            let (orders_in, orders_out) = io::pipe()?;
            let (reports_in, reports_out) = io::pipe()?;
            let detach = |command: &mut std::process::Command| {
                sys::in_new_session(command.arg0("llem"));
                Ok(())
            };
            let handle = command
                .stdin_file(orders_in)
                .stdout_file(reports_out)
                .unchecked()
                .before_spawn(detach)
                .start()?;
            io::Result::Ok((handle, orders_out, BufReader::new(reports_in)))
        };
        let (handle, orders, mut reports) = spawn().context("cannot start a keeper process")?;
        let greeting: Result<Identity, String> =
            receive(&mut reports).context("a keeper process died as it started")?;
        let identity = greeting.map_err(anyhow::Error::msg)?;
        remote.line().pipe = Some(orders);
        Ok(Self { identity, handle, reports, remote: remote.clone() })
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.handle.try_wait(), Ok(None))
    }

    /// None if the keeper died before it could report.
    pub fn run(&mut self, job: Job) -> Option<Report> {
        {
            let mut line = self.remote.line();
            line.send(&Order::Run(Box::new(job)));
            if let Some(urgency) = line.ending {
                line.send(&Order::End(urgency));
            }
        }
        receive(&mut self.reports)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.remote.line().pipe = None;
        let _ = self.handle.wait();
    }
}

fn receive<T: DeserializeOwned>(pipe: &mut impl BufRead) -> Option<T> {
    let mut line = Vec::new();
    pipe.read_until(b'\n', &mut line).ok()?;
    serde_json::from_slice(&line).ok()
}

/// A command that runs beside the experiments, contained like them, until it is dropped.
pub struct Service {
    _keeper: Keeper,
}

impl Service {
    const GRACE_SECONDS: f64 = 1.0;

    /// Also returns the command's standard output.
    pub fn start(
        command: &[String],
        cwd: &Path,
        stderr_log: &Path,
        token: &str,
    ) -> anyhow::Result<(Self, PipeReader)> {
        let (output, output_end) = io::pipe().context("cannot make a pipe")?;
        let keeper =
            Keeper::spawn(duct::cmd!(sys::SELF_EXE, "__keeper").stderr_file(output_end), &Remote::default())?;
        let job = Job {
            command: command.to_vec(),
            cwd: cwd.to_owned(),
            env: [(super::TOKEN_VARIABLE.to_owned(), token.to_owned())].into(),
            limits: Limits { grace_seconds: Self::GRACE_SECONDS, ..Limits::default() },
            ..Job::default()
        };
        keeper.remote.line().send(&Order::Serve { job: Box::new(job), stderr_log: stderr_log.to_owned() });
        Ok((Self { _keeper: keeper }, output))
    }
}
