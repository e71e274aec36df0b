use crate::faulty_host::on_faulty_host;
use crate::prelude::*;

fn without_locks(study: Value, errno: i32) -> Sandbox {
    on_faulty_host(Sandbox::with_study(study)).env("FAULT_LOCK_ERRNO", errno.to_string())
}

#[test]
fn a_folder_without_locks_runs_and_keeps_a_second_llem_out() {
    for errno in [libc::ENOSYS, libc::ENOLCK] {
        let sandbox = without_locks(letters("ab", json!({})), errno);
        let llem = sandbox.hold("b").start();
        sandbox.wait_for_ran("ab");
        assert_eq!(std::fs::read_dir(sandbox.path("run/claims")).unwrap().count(), 1);
        assert_eq!(sandbox.status()["status"], "running");
        sandbox.resume(&[]).exits(2).says(&format!("in use by llem (pid {}", llem.pid()));
        sandbox.launch(sandbox.program("cp", &["-r", "run", "copy"])).wait().exits(0);
        sandbox.run(&["status", "copy"]).prints("letters: interrupted");
        sandbox.run(&["stop", "run"]).exits(0);
        llem.wait().exits(143);
        sandbox.release("b");
        sandbox.resume(&[]).exits(0);
        assert_eq!(sandbox.ran(), "abb");
    }
}

#[test]
fn without_locks_one_resume_follows_a_kill_and_waits_for_the_cleanup() {
    let cleanup = sh("echo c >> ran; while [ -e hold-c ]; do sleep 0.05; done; echo d >> ran");
    let sandbox =
        without_locks(single(with(held("a"), json!({"cleanup": cleanup})), json!({})), libc::ENOSYS);
    let llem = sandbox.hold("a").hold("c").start();
    sandbox.wait_for_ran("a");
    drop(llem);
    sandbox.wait_for_ran("ac");
    sandbox.release("a");
    let resumes: Vec<Running> = (0..3).map(|_| sandbox.spawn(&["resume", "run"])).collect();
    let count = |text| resumes.iter().filter(|resume| resume.stderr().contains(text)).count();
    wait_until("one waits and two are refused", || {
        (count("Waiting for the last"), count("in use")) == (1, 2)
    });
    sandbox.release("c");
    assert_eq!(resumes.into_iter().map(|resume| resume.wait().code).min(), Some(0));
    assert_eq!(sandbox.ran(), "acdacd");
}
