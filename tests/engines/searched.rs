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
