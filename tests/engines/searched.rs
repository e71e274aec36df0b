//! A search on a kept server.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::kept::engines;
use crate::rig::Rig;
use crate::support::scripts::with;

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
