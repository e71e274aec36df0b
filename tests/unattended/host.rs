//! The folder, the disk and the limits under a live run.

use std::fs;
use std::io::Write;

use crate::prelude::*;
use crate::rig::Simulated;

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

#[test]
fn a_moved_study_is_no_failure_of_its_experiments() {
    let sandbox = Sandbox::new();
    let moving = experiment("a", "test -e once || { touch once; mv ../study ../moved; }");
    sandbox.write("study/s.json", json!({"name": "s", "experiments": [moving, held("b")]}).to_string());
    sandbox.run(&["exec", "study/s.json", "--out", "run"]).exits(1);
    let manifest = sandbox.manifest();
    assert_eq!(statuses(&manifest, "experiment"), ["completed", "interrupted"]);
    assert!(nodes(&manifest, "experiment")[1]["error"].as_str().unwrap().contains("--root DIR"));
    sandbox.resume(&["--root", "moved"]).exits(0);
}

#[test]
fn many_lanes_run_at_a_low_soft_limit_on_files_which_commands_keep() {
    // Sixteen lanes at 64 files are as tight as 256 at the usual 1,024.
    let study = single(experiment("e", "ulimit -Sn >> limits"), json!({"cycles": 16}));
    let sandbox = Sandbox::with_study(with(study, json!({"measurement": {"baseline_seconds": 0}}))).gpus(16);
    let lanes = (0..16).map(|lane| lane.to_string()).collect::<Vec<_>>().join(",");
    let script = "ulimit -Sn 64; exec \"$0\" exec study.json --out run --lanes $1";
    sandbox.launch(sandbox.program("sh", &["-c", script, LLEM, &lanes])).wait().exits(0);
    assert_eq!(sandbox.read("limits"), "64\n".repeat(16));
}

/// Runs the study in a file system of its own with `filler` as its second command, and again with more room.
fn on_small_disk(filler: Value, cause: &str) {
    let sandbox = Sandbox::with_study(json!({"name": "s", "experiments": [held("a"), filler]}));
    let script = r#"mkdir run && mount -t tmpfs -o size=1m,nr_inodes=100 none run || exit
        "$0" exec study.json --out run; echo "full $?"; "$0" status run --json > full.json
        mount -o remount,size=8m,nr_inodes=1000 run; touch roomy; "$0" resume run && cp run/manifest.json ."#;
    let unshared = sandbox.program("unshare", &["--mount", "sh", "-c", script, LLEM]);
    sandbox.launch(unshared).wait().exits(0).prints("full 1").says(cause);
    let [full, last] = ["full.json", "manifest.json"]
        .map(|file| serde_json::from_str::<Value>(&sandbox.read(file)).unwrap());
    assert_eq!(statuses(&full, "experiment"), ["completed", "interrupted"]);
    assert_eq!(nodes(&last, "experiment")[1]["metrics"]["m"], 1);
}

#[test]
#[ignore = "needs root: see .ci/real/privileged.sh"]
fn a_disk_without_room_or_inodes_leaves_no_hollow_result() {
    let fill = "test -e roomy || cat /dev/zero > run/filler";
    let scored = with(
        experiment("b", &format!("{WRITES_ONE}; {fill}; true")),
        json!({"score": sh("echo '{\"s\": 1}' > $LLEM_METRICS")}),
    );
    on_small_disk(scored, "Cannot save");
    on_small_disk(experiment("b", &format!("{fill}; {WRITES_ONE}; true")), "is full");
    let use_inodes = "test -e roomy || (cd run; touch $(seq 100))";
    on_small_disk(experiment("b", &format!("{use_inodes}; {WRITES_ONE}; true")), "no inodes left");
    on_small_disk(experiment("b", &format!("{use_inodes}; {WRITES_ONE}")), "no inodes left");
}

#[test]
#[ignore = "needs root: see .ci/real/privileged.sh"]
fn no_limit_on_processes_fails_an_experiment() {
    let mut interrupted = 0;
    for limit in 1.. {
        let sandbox = Sandbox::with_study(single(experiment("e", "sleep 0.1 | sleep 0.1 | cat"), json!({})));
        // The limit binds no process of root's, and counts all of a user's.
        let script = "cp \"$0\" llem && chmod 777 . && exec setpriv --reuid 61717 --regid 61717 --clear-groups \
                      prlimit --nproc=$1 ./llem exec study.json --out run";
        let output = sandbox.launch(sandbox.program("sh", &["-c", script, LLEM, &limit.to_string()])).wait();
        if output.code == 0 {
            break;
        }
        assert!(
            limit < 40 && [1, 2].contains(&output.code) && !output.stderr.contains("panicked"),
            "{limit}: {output:?}"
        );
        if sandbox.path("run/run.json").exists() {
            interrupted += usize::from(statuses(&sandbox.status(), "experiment") == ["interrupted"]);
            sandbox.resume(&[]).exits(0);
        }
    }
    assert!(interrupted > 1);
}
