//! A search on a kept server.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::kept::engines;
use crate::rig::Rig;
use crate::support::scripts::with;
use crate::support::{Signal, statuses, wait_until};

#[test]
fn one_start_serves_the_search_and_each_confirming_run_has_another() {
    let rig = Rig::new();
    let candidate = |tokens: u32| {
        let workload = json!({"requests": 1, "warmup": 0, "max_tokens": tokens});
        with(rig.experiment.clone(), json!({"params": {"tokens": tokens}, "workload": workload}))
    };
    let sandbox = rig.write_study(json!({
        "experiments": ([2, 4, 8].map(candidate)),
        "question": {"metric": "output_tokens", "better": "high"},
        "execution": {"keep_engine": "cycle", "search": {}},
    }));
    sandbox.exec().exits(0);
    let (report, manifest) = (sandbox.run(&["report", "run", "--format", "json"]).json(), sandbox.manifest());
    let group = &report["answer"]["groups"][0];
    let starts = |purpose: &str| {
        let steps =
            group["search"]["order"].as_array().unwrap().iter().filter(|step| step["purpose"] == purpose);
        let start =
            |step: &Value| manifest["nodes"][step["id"].as_str().unwrap()]["engine_start"].to_string();
        steps.map(start).collect::<BTreeSet<_>>().len()
    };
    assert_eq!(
        (&group["best"], starts("explore"), starts("confirm"), engines(sandbox).len()),
        (&json!(2), 1, 3, 3)
    );
}

#[test]
fn a_lane_on_which_the_server_never_starts_is_retired() {
    // Lane 0 starts its server only once lane 1 has failed.
    let rig = Rig::new().shell_engine(
        "if [ $CUDA_VISIBLE_DEVICES = 1 ]; then echo >> failed; exit 1; fi
        until [ -e failed ]; do sleep 0.02; done; exec mock --port {port}",
    );
    let candidate = |tokens: u32| {
        let workload = json!({"requests": 1, "warmup": 0, "max_tokens": tokens});
        with(rig.experiment.clone(), json!({"params": {"tokens": tokens}, "workload": workload}))
    };
    let sandbox = rig.write_study(json!({
        "experiments": (2..=17).map(candidate).collect::<Vec<_>>(),
        "question": {"metric": "output_tokens", "better": "high"},
        "execution": {"keep_engine": "cycle", "search": {}, "max_consecutive_failures": 3},
    }));
    sandbox.run(&["exec", "study.json", "--out", "run", "--lanes", "0,1"]).exits(0).says("3 failed in a row");
    let report = sandbox.run(&["report", "run", "--format", "json"]).json();
    assert_eq!((&report["answer"]["groups"][0]["best"], sandbox.read("failed").len()), (&json!(15), 3));
}

#[test]
fn probes_survive_a_kill_and_are_neither_the_winners_numbers_nor_a_sweeps_cycles() {
    let rig = Rig::new().timing(10, 10);
    let candidate = |streams: u32| {
        let workload = json!({"concurrency": streams, "input_tokens": 8, "max_tokens": 8, "requests": 16});
        with(rig.experiment.clone(), json!({"params": {"streams": streams}, "workload": workload}))
    };
    let study = |execution: Value| {
        let question = json!({"metric": "output_tokens_per_second"});
        rig.write_study(
            json!({"experiments": ([1, 4].map(candidate)), "question": question, "execution": execution}),
        )
    };
    let sandbox = study(json!({"keep_engine": "study", "search": {"max_runs": 4}}));
    let answer = || sandbox.run(&["report", "run", "--format", "json"]).json();
    let running = sandbox.start();
    wait_until("a probe has ended", || {
        sandbox.path("run/manifest.json").exists()
            && statuses(&sandbox.manifest(), "experiment").contains(&"completed")
    });
    running.signal(Signal::SIGKILL);
    running.wait();
    assert_eq!(answer()["answer"]["groups"][0]["best"], json!(null));
    wait_until("the engine has been ended", || sandbox.strays().is_empty());

    sandbox.resume(&[]).exits(0);
    let (report, manifest) = (answer(), sandbox.manifest());
    let group = &report["answer"]["groups"][0];
    let first = &manifest["nodes"][group["search"]["order"][0]["id"].as_str().unwrap()];
    let counted = &report["experiments"][1]["metrics"]["output_tokens_per_second"]["n"];
    assert_eq!(
        json!([group["best"], group["search"]["order"][0]["purpose"], counted, first["attempts"]]),
        json!([1, "probe", 1, 1])
    );

    study(json!({"keep_engine": "study"})).resume(&["--replan"]).exits(0);
    let swept = &answer()["experiments"][0]["metrics"];
    assert!(
        swept["window_seconds"]["n"] == 1 && swept["window_seconds"]["mean"].as_f64() < Some(3.0),
        "{swept}"
    );

    // The sweep's runs now share their cycle with probes.
    study(json!({"keep_engine": "study", "search": {"max_runs": 12}})).resume(&["--replan"]).exits(0);
    assert_eq!(answer()["experiments"][1]["metrics"]["output_tokens_per_second"]["n"], 3);
}
