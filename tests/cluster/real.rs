//! Needs the cluster of `slurm-up.sh`, named by `SLURM_CONF`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::scripts::*;
use crate::support::*;

fn submit(sandbox: &Sandbox, lanes: &str, sbatch: &[&str]) {
    sandbox
        .run(&[&["submit", "study.json", "--out", "run", "--lanes", lanes, "--"], sbatch].concat())
        .exits(0);
}

#[track_caller]
fn wait_for_the_jobs(sandbox: &Sandbox) -> Value {
    wait_until("the jobs have ended", || sandbox.status()["status"] != "running");
    sandbox.status()
}

fn lane_job(sandbox: &Sandbox, lane: usize) -> String {
    let status = sandbox.status();
    let job =
        status["jobs"].as_array().unwrap().iter().find(|job| job["role"] == format!("lane-{lane}")).unwrap();
    job["id"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs Slurm: see .ci/real/slurm.sh"]
fn a_study_begun_here_ends_across_both_nodes() {
    let noting = |name: &str| {
        experiment(
            name,
            "echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES >> places; until [ $(wc -l < places) -ge 3 ]; do sleep 0.1; done",
        )
    };
    let study = json!({"name": "wide", "experiments": [held("a"), held("b"), noting("c"), noting("d"), noting("e")], "finish": [held("f")]});
    let sandbox = Sandbox::with_study(with(study, json!({"setup": [held("s")]})));
    let llem = sandbox.hold("b").start();
    sandbox.wait_for_ran("sab");
    sandbox.run(&["stop", "run"]).exits(0);
    llem.wait().exits(143);
    sandbox.release("b");
    sandbox.run(&["submit", "run", "--lanes", "4", "--", "--gres", "gpu:1"]).exits(0);
    assert_eq!(wait_for_the_jobs(&sandbox)["status"], "completed");
    let places = sandbox.read("places");
    assert_eq!(places.lines().collect::<BTreeSet<_>>().len(), 3, "{places}");
    assert!(places.contains("n1 ") && places.contains("n2 ") && sandbox.ran() == "sabbf", "{places}");
    sandbox.run(&["report", "run"]).exits(0);
}

#[test]
#[ignore = "needs Slurm: see .ci/real/slurm.sh"]
fn a_lane_requeues_itself_before_its_time_limit() {
    let outlasting = experiment("b", "echo b >> ran; test \"$SLURM_RESTART_COUNT\" || sleep 600");
    let study = json!({"name": "long", "experiments": [held("a"), outlasting], "setup": [held("s")], "finish": [held("f")]});
    let sandbox = Sandbox::with_study(study);
    submit(&sandbox, "1", &["--time", "1:00"]);
    assert_eq!(wait_for_the_jobs(&sandbox)["status"], "completed");
    assert_eq!(sandbox.ran(), "sabbf");
}

#[test]
#[ignore = "needs Slurm: see .ci/real/slurm.sh"]
fn a_cancelled_run_is_interrupted_and_can_be_submitted_again() {
    let sandbox = Sandbox::with_study(with(letters("abcd", json!({})), json!({"finish": [held("f")]})));
    // As a user's profile may set them.
    let sandbox = sandbox.env("SQUEUE_PARTITION", "other").env("SBATCH_WAIT", "1");
    submit(sandbox.hold("a").hold("b"), "2", &[]);
    wait_until("both lanes run", || sandbox.ran().len() == 2);
    sandbox.run(&["submit", "run", "--lanes", "2"]).exits(2);
    sandbox.launch(sandbox.program("scancel", &[&lane_job(&sandbox, 0)])).wait().exits(0);
    wait_until("that lane has saved", || statuses(&sandbox.status(), "experiment")[0] != "running");
    sandbox.run(&["stop", "run"]).exits(0);
    assert_eq!(
        statuses(&sandbox.manifest(), "experiment"),
        ["interrupted", "interrupted", "pending", "pending"]
    );
    assert_eq!(sandbox.strays(), [0; 0]);
    ["a", "b"].into_iter().for_each(|name| sandbox.release(name));
    sandbox.run(&["submit", "run", "--lanes", "3"]).exits(0);
    assert_eq!((&wait_for_the_jobs(&sandbox)["status"], sandbox.ran().len()), (&json!("completed"), 7));
}

#[test]
#[ignore = "needs Slurm: see .ci/real/slurm.sh"]
fn a_killed_lanes_work_waits_for_the_next_submit() {
    let doomed = experiment("a", "test -e pid || { cut -d' ' -f4 /proc/$PPID/stat > pid; sleep 600; }");
    let sandbox = Sandbox::with_study(
        json!({"name": "killed", "experiments": [doomed, held("b"), held("c")], "finish": [held("f")], "execution": {"notify": noting_events()}}),
    );
    submit(&sandbox, "2", &[]);
    signal(sandbox.wait_for_file("pid").parse().unwrap(), Signal::SIGKILL);
    let status = wait_for_the_jobs(&sandbox);
    assert_eq!(statuses(&status, "experiment"), ["interrupted", "completed", "pending"]);
    assert_eq!((&status["jobs"][0]["state"], sandbox.ran().as_str()), (&json!("vanished"), "b"));
    sandbox.run(&["submit", "run", "--lanes", "1"]).exits(0);
    assert_eq!(
        (&wait_for_the_jobs(&sandbox)["status"], sandbox.ran().as_str()),
        (&json!("completed"), "bcf")
    );
    sandbox.wait_for_events(&["died", "completed"]);
}

#[test]
#[ignore = "needs Slurm: see .ci/real/slurm.sh"]
fn plain_exec_in_a_batch_script_saves_on_scancel() {
    let sandbox = Sandbox::with_study(letters("ab", json!({})));
    let wrapped = format!("--wrap='{LLEM}' exec study.json --out run");
    let id =
        sandbox.hold("b").launch(sandbox.program("sbatch", &["--parsable", &wrapped])).wait().exits(0).stdout;
    sandbox.wait_for_ran("ab");
    sandbox.launch(sandbox.program("scancel", &[id.trim()])).wait().exits(0);
    wait_until("it has saved", || sandbox.manifest()["status"] == "interrupted");
    assert_eq!(statuses(&sandbox.manifest(), "experiment"), ["completed", "interrupted"]);
}
