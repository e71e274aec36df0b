//! A bug in llem, or a disk that does not answer, loses nothing and leaves nothing running.

use crate::prelude::*;

#[test]
#[cfg_attr(not(debug_assertions), ignore = "a release build has no way to ask for a panic")]
fn a_panic_on_any_thread_ends_the_run_saved_and_contained() {
    // The first two panic while b runs, and the others once it has ended.
    for (thread, lets_b_end) in [("main", false), ("requests", false), ("lane-0", true), ("writer", true)] {
        let sandbox = Sandbox::with_study(letters("abc", json!({}))).env("LLEM_TEST_PANIC", thread);
        let llem = sandbox.hold("b").start();
        sandbox.wait_for_ran("ab");
        sandbox.write("panic", "");
        if lets_b_end {
            sandbox.release("b");
        }
        llem.wait().exits(1).says(&format!("A bug in llem ended the run (thread `{thread}` panicked"));
        assert_eq!(sandbox.strays(), [0; 0], "{thread}");
        let expected = ["completed", "interrupted", "pending"];
        assert_eq!(statuses(&sandbox.status(), "experiment"), expected, "{thread}");

        std::fs::remove_file(sandbox.path("panic")).unwrap();
        if !lets_b_end {
            sandbox.release("b");
        }
        sandbox.resume(&[]).exits(0);
        assert_eq!(sandbox.ran(), "abbc", "{thread}");
    }
}

#[test]
fn ctrl_c_is_heard_while_the_disk_does_not_answer() {
    let sandbox = Sandbox::with_study(letters("ab", json!({"config_gap_seconds": 600})));
    let llem = sandbox.hold("a").start();
    sandbox.wait_for_ran("a");
    // The gap begins by writing the manifest, and opening this pipe to do so never returns.
    let pipe = sandbox.path("run/manifest.partial");
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    sandbox.release("a");
    llem.wait_for("The disk is not answering");
    llem.signal(Signal::SIGINT);
    wait_until("a second Ctrl+C gives up", || {
        llem.signal(Signal::SIGINT);
        !is_alive(llem.pid())
    });
    llem.wait().exits(130).says("Gave up on the disk");

    std::fs::remove_file(pipe).unwrap();
    sandbox.resume(&["--no-gaps"]).exits(0);
    assert_eq!(sandbox.ran(), "ab");
}
