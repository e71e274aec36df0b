//! The parent's side of an evaluation: starts the child, and ends it on Ctrl+C or at the time limit.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, anyhow, bail};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::evaluator::{Reply, Request};
use crate::record::{Exit, text};
use crate::sys;

/// After this long, the user is told what llem is waiting for.
const QUIET_SECONDS: f64 = 5.0;
const POLL_MILLISECONDS: u8 = 50;

enum Ending {
    Replied(Vec<u8>),
    OutOfTime,
    Interrupted,
}

pub fn evaluate(request: &Request) -> anyhow::Result<Reply> {
    // A blocked signal is queued even when it is ignored, and no handler outlives this call.
    let interrupt = SigSet::from(Signal::SIGINT);
    let earlier_mask = interrupt.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let outcome = run_child(request, &interrupt);
    earlier_mask.thread_set_mask()?;
    match outcome.context("cannot start the study's evaluator")? {
        (Ending::Replied(reply), status) => read_reply(request, reply, status),
        (Ending::OutOfTime, _) => Err(out_of_time(request)),
        (Ending::Interrupted, _) => {
            note("Interrupted while reading the study; nothing was run.");
            std::process::exit(Exit::signal(Signal::SIGINT as i32).0.into())
        }
    }
}

fn run_child(request: &Request, interrupt: &SigSet) -> anyhow::Result<(Ending, ExitStatus)> {
    let interrupts = SignalFd::with_flags(interrupt, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let mut command = Command::new(sys::SELF_EXE);
    command.arg("__evaluate").arg(serde_json::to_string(request)?);
    // Both evaluators live on small allocations; a longer free list saves them a sixth of their time.
    command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=256");
    // Out of the terminal's reach, so that Ctrl+C means one thing and means it here.
    sys::in_new_session(&mut command);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let ending = watch(request, &mut child, &interrupts);
    if !matches!(ending, Ok(Ending::Replied(_))) {
        let _ = child.kill();
    }
    let status = child.wait()?;
    let late_interrupt = interrupts.read_signal()?.is_some();
    Ok((if late_interrupt { Ending::Interrupted } else { ending? }, status))
}

fn watch(request: &Request, child: &mut Child, interrupts: &SignalFd) -> anyhow::Result<Ending> {
    let mut pipe = child.stdout.take().context("it has no output")?;
    let (mut reply, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
    let (start, mut announced) = (sys::monotonic(), false);
    loop {
        let mut sources = [pipe.as_fd(), interrupts.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let readable = poll(&mut sources, POLL_MILLISECONDS).is_ok() && sources[0].any() == Some(true);
        let waited = sys::monotonic() - start;
        if interrupts.read_signal()?.is_some() {
            return Ok(Ending::Interrupted);
        } else if readable {
            match pipe.read(&mut chunk)? {
                0 => return Ok(Ending::Replied(reply)),
                length => reply.extend(chunk.iter().take(length)),
            }
        } else if waited > request.limits.seconds {
            return Ok(Ending::OutOfTime);
        } else if waited > QUIET_SECONDS && !std::mem::replace(&mut announced, true) {
            note(&format!("Still evaluating {} (Ctrl+C to stop)...", request.named));
        }
    }
}

fn read_reply(request: &Request, reply: Vec<u8>, status: ExitStatus) -> anyhow::Result<Reply> {
    let (named, runaway) = (&request.named, request.language.runaway_advice());
    match (status.code(), status.signal().and_then(|number| Signal::try_from(number).ok())) {
        (Some(0), _) => {
            let mut read: Reply = serde_json::from_slice(&reply)?;
            read.study.experiments.shrink_to_fit();
            drop(reply);
            sys::trim_heap();
            Ok(read)
        }
        (Some(_), _) if !reply.is_empty() => bail!("{}", String::from_utf8_lossy(&reply)),
        (_, Some(Signal::SIGABRT)) => bail!(
            "{named}: evaluation needs more than the limit of {} GiB of memory\n  \
             {runaway}; a study that really is this large needs a higher --eval-gib",
            request.limits.gibibytes
        ),
        (_, Some(Signal::SIGSEGV)) => {
            bail!("{named}: the study is nested too deeply to evaluate\n  {runaway}")
        }
        (_, Some(Signal::SIGXCPU)) => Err(out_of_time(request)),
        _ => bail!("{named}: evaluation was cut short ({status}); the machine may be out of memory"),
    }
}

fn out_of_time(request: &Request) -> anyhow::Error {
    anyhow!(
        "{}: evaluation takes longer than the limit of {}\n  \
         {}; a study that really is this large needs a higher --eval-seconds",
        request.named,
        text::duration(request.limits.seconds),
        request.language.runaway_advice()
    )
}

fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::printable(line));
}
