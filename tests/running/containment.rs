//! Every way to end an attempt, against every kind of process.

use nix::unistd::Pid;

use crate::prelude::*;

const KINDS: &str = "child ignores-signals double-fork new-session clean-environment stopped keeps-forking";

/// The experiment starts all kinds, writes its keeper's pid to `ready`, and then does `rest`.
fn hostile(rest: &str, limits: Value) -> Sandbox {
    let script = format!("test -e ready && exit; sh kinds.sh {KINDS}; echo $PPID > ready; {rest}");
    let hostile = with(with(experiment("a", &script), json!({"cleanup": sh("echo c >> ran")})), limits);
    let sandbox = Sandbox::with_study(single(hostile, json!({"grace_seconds": 0.3})));
    sandbox.write("kinds.sh", include_str!("kinds.sh"));
    sandbox
}

#[track_caller]
fn assert_clean(sandbox: &Sandbox) {
    assert_eq!((sandbox.strays(), sandbox.ran().as_str()), (vec![], "c"), "strays, and runs of cleanup");
}

/// Returns llem and its keeper's pid.
fn start(sandbox: &Sandbox) -> (Running, i32) {
    let llem = sandbox.start();
    let keeper = sandbox.wait_for_file("ready").parse().unwrap();
    assert!(sandbox.strays().len() >= 8);
    (llem, keeper)
}

#[test]
fn after_success_and_failure() {
    for (rest, code) in [("true", 0), ("false", 1), ("kill -KILL $$", 1), ("kill -KILL 0", 1)] {
        let sandbox = hostile(rest, json!({}));
        sandbox.exec().exits(code);
        assert_clean(&sandbox);
    }
}

#[test]
fn after_a_timeout() {
    let sandbox = hostile("sleep 120", json!({"timeout_seconds": 5}));
    start(&sandbox).0.wait().exits(1);
    assert_clean(&sandbox);
}

#[test]
fn after_each_signal() {
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143), (Signal::SIGHUP, 129)] {
        let sandbox = hostile("sleep 120", json!({}));
        let (llem, keeper) = start(&sandbox);
        llem.signal(signal);
        llem.wait().exits(code);
        assert_clean(&sandbox);
        assert!(!is_alive(keeper));
    }
}

#[test]
fn after_sigkill_of_llem_or_its_group() {
    for whole_group in [false, true] {
        let sandbox = hostile("sleep 120", json!({}));
        let (llem, keeper) = start(&sandbox);
        signal(if whole_group { -llem.pid() } else { llem.pid() }, Signal::SIGKILL);
        wait_until("the keeper has finished", || !is_alive(keeper));
        assert_clean(&sandbox);
        assert_eq!(sandbox.status()["status"], "interrupted");
        sandbox.resume(&[]).exits(0);
        assert_eq!(sandbox.ran(), "cc");
    }
}

#[test]
fn after_sigkill_of_the_keeper() {
    let sandbox = hostile("sleep 120", json!({}));
    let (llem, keeper) = start(&sandbox);
    signal(keeper, Signal::SIGKILL);
    llem.wait().exits(1).says("keeper process was killed");
    assert_clean(&sandbox);
}

#[test]
fn after_sigkill_of_both_resume_ends_only_what_was_theirs() {
    let (sandbox, neighbour) =
        (hostile("exec env -i sleep 120 >/dev/null 2>&1", json!({})), hostile("sleep 120", json!({})));
    let ((llem, keeper), (other_llem, _)) = (start(&sandbox), start(&neighbour));
    for number in [Signal::SIGSTOP, Signal::SIGKILL] {
        [keeper, llem.pid()].into_iter().for_each(|pid| signal(pid, number));
    }
    drop(llem.wait());
    assert!(sandbox.strays().len() >= 8);
    sandbox.resume(&[]).exits(0).says("processes left running");
    assert_eq!((sandbox.strays(), sandbox.ran().as_str()), (vec![], "cc"));
    assert!(neighbour.strays().len() >= 8);
    other_llem.signal(Signal::SIGTERM);
    other_llem.wait().exits(143);
}

#[test]
fn resuming_a_copy_leaves_the_live_original_alone() {
    let sandbox = Sandbox::with_study(single(
        experiment("e", "test -e pid || { echo $$ > pid; sleep 120; }"),
        json!({}),
    ));
    let llem = sandbox.start();
    let pid = sandbox.wait_for_file("pid").parse().unwrap();
    sandbox.launch(sandbox.program("cp", &["-r", "run", "copy"])).wait().exits(0);
    sandbox.run(&["resume", "copy"]).exits(0);
    assert!(is_alive(pid));
    llem.signal(Signal::SIGTERM);
    llem.wait().exits(143);
}

#[test]
fn descendants_get_sigterm_and_their_grace_untimed_before_the_next_node() {
    let graceful = "setsid sh -c \"trap 'sleep 1; echo t >> ran; exit' TERM; echo > up; kill -STOP \\$\\$\" & \
                    until [ \"$(cut -d' ' -f3 /proc/$!/stat)\" = T ]; do sleep 0.01; done";
    let study = json!({"name": "s", "experiments": [experiment("a", graceful), held("b")], "execution": {"grace_seconds": 60}});
    let sandbox = Sandbox::with_study(study);
    sandbox.exec().exits(0);
    assert_eq!(sandbox.ran(), "tb");
    let manifest = sandbox.manifest();
    let node = nodes(&manifest, "experiment")[0];
    let time = |field: &str| node[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let whole = time("ended_at").duration_since(time("started_at")).as_secs_f64();
    assert!(whole - node["metrics"]["wall_seconds"].as_f64().unwrap() >= 1.0);
    assert_eq!(warning_codes(node), ["stray_processes"]);
}

#[test]
fn hooks_are_contained_and_cleanup_has_a_time_limit() {
    let leave = |rest| sh(&format!("rm -f up-*; sh kinds.sh new-session; {rest}"));
    let hooks = json!({"prepare": leave("true"), "score": leave("true"), "cleanup": leave("sleep 120")});
    let sandbox = Sandbox::with_study(single(
        with(held("a"), hooks),
        json!({"grace_seconds": 0, "cleanup_timeout_seconds": 1}),
    ));
    sandbox.write("kinds.sh", include_str!("kinds.sh")).exec().exits(0).says("cleanup: timeout");
    assert_eq!(sandbox.strays(), [0; 0]);
}

#[test]
fn a_process_that_hops_from_pid_to_pid_is_caught() {
    let hopper = "#include <fcntl.h>\n#include <signal.h>\n#include <sys/file.h>\n#include <time.h>\n#include <unistd.h>\n\
        int main(void) { time_t end = time(0) + 60; flock(open(\"alive\", O_CREAT | O_RDWR, 0600), LOCK_EX);\n\
        signal(SIGTERM, SIG_IGN); while (time(0) < end) { if (fork() > 0) _exit(0); setsid(); }\n\
        creat(\"outlasted\", 0600); }";
    let sandbox =
        Sandbox::with_study(single(json!({"command": ["./hopper"]}), json!({"grace_seconds": 0.1})));
    sandbox
        .write("hopper.c", hopper)
        .launch(sandbox.program("cc", &["-o", "hopper", "hopper.c"]))
        .wait()
        .exits(0);
    sandbox.exec().exits(0);
    std::fs::File::open(sandbox.path("alive")).unwrap().try_lock().unwrap();
    assert!(!sandbox.path("outlasted").exists());
}

#[test]
#[ignore = "needs root: see .ci/real/privileged.sh"]
fn another_users_process_is_named_and_stops_the_run() {
    use std::os::unix::process::CommandExt;
    let usurper = "#include <stdio.h>\n#include <unistd.h>\n\
        int main(void) { if (setuid(0)) return 1; pid_t child = fork(); if (child) printf(\"%d\\n\", child); else sleep(120); }";
    let sandbox = Sandbox::with_study(
        json!({"name": "s", "experiments": [experiment("a", "./usurper > pid"), held("b")]}),
    );
    let build = format!("cc -o usurper usurper.c && chmod 4755 usurper && chmod 777 . && cp '{LLEM}' llem");
    sandbox.write("usurper.c", usurper).launch(sandbox.program("sh", &["-c", &build])).wait().exits(0);
    let as_nobody = |args: &[&str]| {
        let mut command = sandbox.program(sandbox.path("llem").to_str().unwrap(), args);
        command.uid(65534).gid(65534);
        sandbox.launch(command).wait()
    };
    let output = as_nobody(&["exec", "study.json", "--out", "run"]).exits(1);
    let pid = sandbox.wait_for_file("pid");
    output.says(&format!("sudo kill -9 {pid}"));
    as_nobody(&["resume", "run"]).exits(1).says("belongs to another user");
    assert_eq!(sandbox.ran(), "");
    nix::sys::signal::kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).unwrap();
    wait_until("it is gone", || !is_alive(pid.parse().unwrap()));
    as_nobody(&["resume", "run"]).exits(0);
}
