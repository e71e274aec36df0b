//! Fails each write, rename and spawn of a small run, and of a replan, in turn.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::faulty_host::on_faulty_host;
use crate::prelude::*;
use crate::rig::Simulated;

const SEED: u64 = 17;
/// A run mostly waits for its meter.
const AT_ONCE: usize = 10;

fn small_run() -> Sandbox {
    let capped = json!({
        "name": "capped",
        "gpu": {"power_limit_watts": 150},
        "command": sh("echo \"{\\\"limit\\\": $(simgpu get 0 limit_watts)}\" > $LLEM_METRICS; sleep 0.3"),
        "score": sh("echo '{\"score\": 2}' > $LLEM_METRICS"),
    });
    let study = json!({
        "name": "small",
        "experiments": [capped],
        "finish": [experiment("f", "cp $LLEM_RUN_DIR/manifest.json seen")],
        "measurement": {"baseline_seconds": 0, "gpu_method": "power"},
    });
    let sandbox = on_faulty_host(Sandbox::with_study(study).gpus(1));
    sandbox.simgpu("set 0 limit_watts 350");
    sandbox
}

/// Also returns how many calls could have failed, and which did.
fn run_failing(sandbox: &Sandbox, args: &[&str], call: u64) -> (Output, u64, String) {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(SEED + call);
    let errno = [libc::ENOSPC, libc::EIO, libc::EDQUOT].choose(&mut random).unwrap();
    let mut llem = sandbox.write("counter", [0; 8]).command(args);
    llem.env("FAULT_COUNTER", sandbox.path("counter")).env("FAULT_LOG", sandbox.path("fault"));
    llem.env("FAULT_AT", call.to_string()).env("FAULT_ERRNO", errno.to_string());
    llem.env("FAULT_TEAR", random.random_range(0..2).to_string());
    let output = sandbox.launch(llem).wait();
    let count = std::fs::read(sandbox.path("counter")).unwrap();
    (output, u64::from_ne_bytes(count.try_into().unwrap()), sandbox.read("fault"))
}

/// Gives `args` each fault in a new sandbox. There must be no `flaw` after an exit with 0, nor after `go_on`.
fn try_every_fault(
    make: fn() -> Sandbox,
    args: &[&str],
    go_on: fn(&Sandbox) -> Output,
    flaw: fn(&Sandbox) -> Option<String>,
) {
    let (clean, calls, _) = run_failing(&make(), args, 0);
    clean.exits(0);
    let (next, kinds, flaws) = (AtomicU64::new(1), Mutex::new(BTreeSet::new()), Mutex::new(Vec::new()));
    let try_one = |call| {
        let sandbox = make();
        let (first, _, fault) = run_failing(&sandbox, args, call);
        kinds.lock().unwrap().extend(fault.split_whitespace().next().map(str::to_owned));
        let unsaid = (first.code == 0).then(|| flaw(&sandbox)).flatten();
        let crash = (!(0..=2).contains(&first.code) || first.stderr.contains("panicked"))
            .then(|| "a crash".to_owned());
        let second = go_on(&sandbox);
        let unfinished = (second.code != 0).then(|| format!("the resume exited with {}", second.code));
        if let Some(flaw) = unsaid.or(crash).or(unfinished).or_else(|| flaw(&sandbox)) {
            flaws
                .lock()
                .unwrap()
                .push(format!("call {call}, {fault}{flaw}\n{}{}", first.stderr, second.stderr));
        }
    };
    let calls_left =
        || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|call| *call <= calls);
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| calls_left().for_each(try_one));
        }
    });
    let flaws = flaws.into_inner().unwrap();
    assert!(flaws.is_empty(), "{} of {calls} faults did harm:\n\n{}", flaws.len(), flaws.join("\n"));
    let kinds = kinds.into_inner().unwrap();
    assert!(
        ["create", "rename", "spawn", "sync", "write"].iter().all(|kind| kinds.contains(*kind)),
        "{kinds:?}"
    );
}

/// What is wrong with the run, if anything.
fn flaw(sandbox: &Sandbox) -> Option<String> {
    for file in ["run/manifest.json", "seen"] {
        let Ok(manifest) = serde_json::from_str::<Value>(&sandbox.read(file)) else {
            return Some(format!("no {file}"));
        };
        let run = nodes(&manifest, "experiment")[0];
        let metrics = &run["metrics"];
        let is_whole =
            metrics["limit"] == 150 && metrics["score"] == 2 && metrics["energy_joules"].is_number();
        if run["status"] != "completed" || !is_whole {
            return Some(format!("{file} holds {run}"));
        }
    }
    let (limit, strays) = (sandbox.simgpu("get 0 limit_watts"), sandbox.strays());
    (limit != "350" || !strays.is_empty()).then(|| format!("the limit is {limit} W, and {strays:?} are left"))
}

#[test]
fn after_any_one_fault_a_resume_ends_with_whole_results_and_restored_gpus() {
    let go_on = |sandbox: &Sandbox| {
        if sandbox.path("run/run.json").exists() { sandbox.resume(&[]) } else { sandbox.exec() }
    };
    try_every_fault(small_run, &["exec", "study.json", "--out", "run"], go_on, flaw);
}

#[test]
fn no_fault_in_a_replan_costs_a_result() {
    const REPLAN: [&str; 5] = ["resume", "run", "--replan", "--assume", "bits=16"];
    let edited = || {
        let sandbox = on_faulty_host(Sandbox::with_study(letters("a", json!({}))));
        sandbox.exec().exits(0);
        let with_axis = with(held("a"), json!({"params": {"bits": 16}, "prepare": ["true"]}));
        sandbox.write("study.json", single(with_axis, json!({})).to_string());
        sandbox
    };
    let go_on = |sandbox: &Sandbox| {
        sandbox.resume(&[]).exits(0);
        sandbox.run(&REPLAN)
    };
    let flaw = |sandbox: &Sandbox| {
        let manifest = sandbox.manifest();
        let run = nodes(&manifest, "experiment")[0];
        let is_kept = sandbox.ran() == "a" && run["params"]["bits"] == 16 && run["status"] == "completed";
        (!is_kept || warning_codes(run) != ["prepare_changed"]).then(|| run.to_string())
    };
    try_every_fault(edited, &REPLAN, go_on, flaw);
}
