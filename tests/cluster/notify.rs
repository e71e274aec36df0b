use serde_json::json;

use crate::stand_in::{cluster, job, submit};
use crate::support::scripts::*;
use crate::support::*;

#[test]
fn a_submissions_jobs_tell_of_one_failure_and_one_end_between_them() {
    let sandbox = cluster(single(experiment("e", "false"), json!({"cycles": 2, "notify": noting_events()})));
    submit(&sandbox, "study.json", "2").exits(0);
    job(&sandbox, "lane", 0).wait().exits(0);
    job(&sandbox, "lane", 1).wait().exits(0);
    sandbox.wait_for_events(&["first_failure"]);
    job(&sandbox, "finish", 0).wait().exits(1);
    sandbox.wait_for_events(&["first_failure", "failed"]);
}

#[test]
fn a_requeue_is_no_event_and_a_killed_or_cancelled_job_is() {
    let sandbox = cluster(letters("a", json!({"notify": noting_events()})));
    let signalled = |ran: &str, signal| {
        let lane = job(&sandbox, "lane", 0);
        sandbox.wait_for_ran(ran);
        sandbox.write("queue", "").run(&["status", "run", "--check"]).exits(1);
        lane.signal(signal);
        lane.wait()
    };
    submit(sandbox.hold("a"), "study.json", "1").exits(0);
    sandbox.write("queue", "1_0 PENDING\n").run(&["status", "run", "--check"]).exits(0);
    signalled("a", Signal::SIGUSR1).exits(138);
    signalled("aa", Signal::SIGKILL);
    job(&sandbox, "finish", 0).wait().exits(1);
    sandbox.wait_for_events(&["died"]);

    submit(&sandbox, "run", "1").exits(0);
    signalled("aaa", Signal::SIGTERM).exits(143);
    sandbox.wait_for_events(&["died", "interrupted"]);

    submit(&sandbox, "run", "1").exits(0);
    sandbox.write("queue", "5_0 PENDING\n6 PENDING\n").run(&["stop", "run"]).exits(0);
    sandbox.wait_for_events(&["died", "interrupted", "interrupted"]);
}
