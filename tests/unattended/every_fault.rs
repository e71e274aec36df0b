//! Fails each write, rename and spawn of a small run in turn.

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
        "measurement": {"baseline_seconds": 0},
    });
    let sandbox = on_faulty_host(Sandbox::with_study(study).gpus(1));
    sandbox.simgpu("set 0 limit_watts 350");
    sandbox
}

/// Returns how many calls could have failed, and which did.
fn exec_failing(sandbox: &Sandbox, call: u64) -> (Output, u64, String) {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(SEED + call);
    let errno = [libc::ENOSPC, libc::EIO, libc::EDQUOT].choose(&mut random).unwrap();
    let mut exec = sandbox.write("counter", [0; 8]).command(&["exec", "study.json", "--out", "run"]);
    exec.env("FAULT_COUNTER", sandbox.path("counter")).env("FAULT_LOG", sandbox.path("fault"));
    exec.env("FAULT_AT", call.to_string()).env("FAULT_ERRNO", errno.to_string());
    exec.env("FAULT_TEAR", random.random_range(0..2).to_string());
    let output = sandbox.launch(exec).wait();
    let count = std::fs::read(sandbox.path("counter")).unwrap();
    (output, u64::from_ne_bytes(count.try_into().unwrap()), sandbox.read("fault"))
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
    let (clean, calls, _) = exec_failing(&small_run(), 0);
    clean.exits(0);
    let (next, kinds, flaws) = (AtomicU64::new(1), Mutex::new(BTreeSet::new()), Mutex::new(Vec::new()));
    let try_one = |call| {
        let sandbox = small_run();
        let (first, _, fault) = exec_failing(&sandbox, call);
        kinds.lock().unwrap().extend(fault.split_whitespace().next().map(str::to_owned));
        let hollow = flaw(&sandbox).filter(|_| first.code == 0);
        let unclean = (!(0..=2).contains(&first.code) || first.stderr.contains("panicked"))
            .then(|| "a crash".to_owned());
        let second = if sandbox.path("run/run.json").exists() { sandbox.resume(&[]) } else { sandbox.exec() };
        let unfinished = (second.code != 0).then(|| format!("the resume exited with {}", second.code));
        if let Some(flaw) = hollow.or(unclean).or(unfinished).or_else(|| flaw(&sandbox)) {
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
    assert_eq!(
        Vec::from_iter(kinds.into_inner().unwrap()),
        ["create", "rename", "spawn", "sync", "thread", "write"]
    );
}
