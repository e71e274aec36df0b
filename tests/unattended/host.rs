//! The folder, the disk and the limits under a live run.

use std::fs;
use std::io::Write;

use crate::prelude::*;

const WRITES_ONE: &str = "echo '{\"m\": 1}' > $LLEM_METRICS";
const HOLDS: &str = "echo a >> ran; while [ -e hold-a ]; do sleep 0.05; done";

#[test]
fn a_moved_folder_interrupts_the_attempt_and_is_resumed_where_it_is() {
    for script in [format!("{WRITES_ONE}; {HOLDS}"), format!("{HOLDS}; {WRITES_ONE}; true")] {
        let sandbox =
            Sandbox::with_study(json!({"name": "s", "experiments": [held("z"), experiment("a", &script)]}));
        let llem = sandbox.hold("a").start();
        sandbox.wait_for_ran("za");
        fs::rename(sandbox.path("run"), sandbox.path("moved")).unwrap();
        sandbox.release("a");
        llem.wait().exits(1).says("was moved to").says("Resume with: llem resume /");
        let manifest = || serde_json::from_str::<Value>(&sandbox.read("moved/manifest.json")).unwrap();
        assert_eq!(statuses(&manifest(), "experiment"), ["interrupted", "completed"]);
        sandbox.run(&["resume", "moved"]).exits(0);
        assert_eq!(nodes(&manifest(), "experiment")[0]["metrics"]["m"], 1);
        assert!(sandbox.ran() == "zaa" && !sandbox.path("run").exists());
    }
}

#[test]
fn an_llem_whose_folder_is_replaced_stops_and_touches_nothing() {
    for removal in ["rm -rf run", "rm -rf run/*"] {
        let sandbox = Sandbox::with_study(letters("ab", json!({"notify": noting_events()})));
        let old = sandbox.hold("a").start();
        sandbox.wait_for_ran("a");
        // Stopped, it meets the new run at its first look.
        old.signal(Signal::SIGSTOP);
        let shell = |script| sandbox.launch(sandbox.program("sh", &["-c", script])).wait().exits(0).stdout;
        shell(removal);
        sandbox.write("study.json", letters("c", json!({})).to_string()).exec().exits(0);
        let listing = || shell("find run -printf '%p %s %T@\\n' | sort");
        let before = listing();
        old.signal(Signal::SIGCONT);
        assert!(!old.wait().exits(1).says("removed or replaced").stderr.contains("Resume with"));
        sandbox.wait_for_events(&["interrupted"]);
        assert_eq!((listing(), sandbox.ran().as_str(), sandbox.strays()), (before, "ac", vec![]));
    }
}

#[test]
fn a_finish_step_reads_every_result_in_the_manifest() {
    let study = single(experiment("e", "true"), json!({"cycles": 10}));
    let sandbox = Sandbox::with_study(with(
        study,
        json!({"finish": [experiment("f", "cp $LLEM_RUN_DIR/manifest.json seen")]}),
    ));
    sandbox.exec().exits(0);
    assert_eq!(
        statuses(&serde_json::from_str(&sandbox.read("seen")).unwrap(), "experiment"),
        ["completed"; 10]
    );
}

#[test]
fn an_llem_whose_output_nobody_reads_runs_and_can_be_stopped() {
    let sandbox = Sandbox::with_study(letters("ab", json!({"config_gap_seconds": 0.001})));
    let (_reader, mut writer) = std::io::pipe().unwrap();
    let size = nix::fcntl::fcntl(&writer, nix::fcntl::FcntlArg::F_GETPIPE_SZ).unwrap();
    writer.write_all(&vec![b'x'; size as usize]).unwrap();
    let mut command = sandbox.hold("b").command(&["exec", "study.json", "--out", "run"]);
    let mut llem = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    sandbox.wait_for_ran("ab");
    sandbox.run(&["stop", "run"]).exits(0);
    wait_until("llem exits", || llem.try_wait().unwrap().is_some());
    assert_eq!(llem.wait().unwrap().code(), Some(143));
}
