//! However llem ends, in a run or in a gap, a kept engine ends too, and `resume` repeats nothing.

use nix::sys::signal::kill;
use nix::unistd::Pid;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::kept::{engines, kept, prompt, runs, same, starts};
use crate::rig::{Rig, wait_for_request};
use crate::support::scripts::sh;
use crate::support::{Running, Sandbox, Signal, is_alive, signal, statuses, wait_until};

const KINDS: &str = "child ignores-signals double-fork new-session clean-environment stopped";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    Run,
    Gap,
}

/// Starts three runs on an engine with workers of every awkward kind, and returns once the first has
/// completed and the second, or the gap before it, is under way.
fn start(moment: Moment) -> (Sandbox, Running) {
    let rig = Rig::new().shell_engine(&format!(
        "test -e calm || {{ sh kinds.sh {KINDS}; export MOCK_ITL_MS=100; }}; exec mock --port {{port}}"
    ));
    rig.sandbox.write("kinds.sh", include_str!("../running/kinds.sh"));
    let (gap, second) = match moment {
        Moment::Run => (0, prompt(&rig, "endless", json!({"max_tokens": 3000}))),
        Moment::Gap => (600, json!({})),
    };
    let changes = [prompt(&rig, "first", json!({"max_tokens": 1})), second, json!({})];
    let sandbox = kept(rig, &changes, json!({"config_gap_seconds": gap, "grace_seconds": 0.2}));
    let llem = sandbox.start();
    match moment {
        Moment::Run => wait_for_request(&sandbox, "endless"),
        Moment::Gap => llem.wait_for("gap"),
    }
    wait_until("the first run is saved", || statuses(&sandbox.status(), "experiment")[0] == "completed");
    assert!(sandbox.strays().len() >= 7);
    (sandbox, llem)
}

/// From the engine up to llem: the engine's parent, and that one's keeper.
fn holders(sandbox: &Sandbox) -> [i32; 2] {
    let parent_of = |pid| procfs::process::Process::new(pid).unwrap().stat().unwrap().ppid;
    let parent = parent_of(engines(sandbox)[0]);
    [parent, parent_of(parent)]
}

#[track_caller]
fn assert_resumes(sandbox: &Sandbox) {
    sandbox.write("calm", "");
    let first =
        sandbox.status()["nodes"].as_object().unwrap().values().find(|node| node["name"] == "a").cloned();
    sandbox.resume(&["--no-gaps"]).exits(0);
    assert_eq!((starts(sandbox), sandbox.strays()), (vec![1, 2, 2], vec![]));
    assert_eq!(runs(sandbox)[0]["metrics"], first.unwrap()["metrics"]);
}

#[test]
fn after_ctrl_c_stop_sigkill_and_the_end_of_a_slot() {
    for moment in [Moment::Run, Moment::Gap] {
        for ending in ["Ctrl+C", "stop", "SIGKILL", "SIGTERM to all, as from Slurm"] {
            let (sandbox, llem) = start(moment);
            let [parent, keeper] = holders(&sandbox);
            match ending {
                "Ctrl+C" => llem.signal(Signal::SIGINT),
                "stop" => drop(sandbox.run(&["stop", "run"]).exits(0)),
                "SIGKILL" => signal(-llem.pid(), Signal::SIGKILL),
                _ => {
                    // Some are gone by their turn.
                    let all = [llem.pid(), keeper, parent].into_iter().chain(sandbox.strays());
                    all.for_each(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGTERM));
                }
            }
            drop(llem.wait());
            if ending == "SIGKILL" {
                wait_until("the keeper has finished", || !is_alive(keeper));
            }
            assert_eq!((sandbox.strays(), is_alive(keeper)), (vec![], false), "{ending} in a {moment:?}");
            assert_resumes(&sandbox);
        }
    }
}

#[test]
fn after_sigkill_of_llem_and_all_that_hold_the_engine() {
    for (moment, mend) in [(Moment::Run, "resume"), (Moment::Gap, "resume"), (Moment::Gap, "stop")] {
        let (sandbox, llem) = start(moment);
        let [parent, keeper] = holders(&sandbox);
        for number in [Signal::SIGSTOP, Signal::SIGKILL] {
            [parent, keeper, llem.pid()].into_iter().for_each(|pid| signal(pid, number));
        }
        drop(llem.wait());
        assert!(!sandbox.strays().is_empty());
        if mend == "stop" {
            sandbox.run(&["stop", "run"]).exits(0).says("left running by an engine");
            assert_eq!(sandbox.strays(), [0; 0]);
        }
        assert_resumes(&sandbox);
    }
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_an_engine_that_ignores_sigterm() {
    for gap in [0, 600] {
        let rig = Rig::new().shell_engine("trap '' TERM; exec mock --port {port}");
        let changes = [json!({}), prompt(&rig, "!hang", json!({}))];
        let sandbox = kept(rig, &changes, json!({"config_gap_seconds": gap, "grace_seconds": 600}));
        let llem = sandbox.start();
        if gap == 0 {
            wait_for_request(&sandbox, "!hang")
        } else {
            llem.wait_for("gap")
        }
        wait_until("llem has exited", || {
            llem.signal(Signal::SIGINT);
            !is_alive(llem.pid())
        });
        llem.wait().exits(130);
        assert_eq!(sandbox.strays(), [0; 0]);
    }
}

#[test]
fn stopping_a_copy_leaves_the_live_originals_engine_alone() {
    // The copy is made in the first attempt, whose name the engine has.
    let changes = [json!({"cleanup": ["cp", "-r", "run", "copy"]}), json!({})];
    let sandbox = kept(Rig::new(), &changes, json!({"config_gap_seconds": 600}));
    let llem = sandbox.start();
    llem.wait_for("gap");
    wait_until("the first run is saved", || statuses(&sandbox.status(), "experiment")[0] == "completed");
    sandbox.run(&["stop", "copy"]).exits(0);
    assert!(is_alive(engines(&sandbox)[0]));
    llem.signal(Signal::SIGTERM);
    llem.wait().exits(143);
}

#[test]
fn losing_the_engines_parent_or_keeper_between_runs_costs_no_run() {
    for generations in 1..=2 {
        let climb = "pid=$(cut -d' ' -f4 /proc/$pid/stat); ".repeat(generations);
        let engine = "pid=$(sed -n 's/^PID //p' mock.log); engine=$pid";
        let kill = format!("{engine}; {climb} kill -9 $pid; while kill -0 $engine; do sleep 0.01; done");
        let sandbox = kept(Rig::new(), &[json!({"cleanup": sh(&kill)}), json!({}), json!({})], json!({}));
        sandbox.exec().exits(0);
        assert_eq!((starts(&sandbox), sandbox.strays()), (vec![1, 2, 2], vec![]));
    }
}

#[test]
fn a_storm_of_kills_repeats_no_finished_run_and_leaves_no_engine() {
    let noting = |changes: Value| {
        crate::support::scripts::with(changes, json!({"prepare": sh("echo $LLEM_NODE >>ran")}))
    };
    let changes: Vec<Value> = same(6).into_iter().map(noting).collect();
    let rig = Rig::new().shell_engine("setsid sleep 120 & exec mock --port {port}");
    let sandbox = kept(rig, &changes, json!({"cycles": 3, "config_gap_seconds": 0.01}));
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(5);
    let mut llem = sandbox.start();
    sandbox.wait_for_file("ran");
    for _ in 0..12 {
        // The pause chooses the instant of the kill, and waits for nothing.
        std::thread::sleep(std::time::Duration::from_millis(random.random_range(0..250)));
        llem.signal(Signal::SIGKILL);
        drop(llem.wait());
        let status = sandbox.status();
        let is_done = |id: &str| status["nodes"][id]["status"] == "completed";
        let before = sandbox.read("ran").len();
        llem = sandbox.spawn(&["resume", "run"]);
        wait_until("the resume moves", || sandbox.read("ran").len() > before || !is_alive(llem.pid()));
        assert!(!sandbox.read("ran")[before..].lines().any(is_done));
        assert!(engines(&sandbox).into_iter().filter(|&pid| is_alive(pid)).count() <= 1);
    }
    llem.wait().exits(0);
    assert_eq!(
        (statuses(&sandbox.manifest(), "experiment"), sandbox.strays()),
        (vec!["completed"; 18], vec![])
    );
}
