use std::fs;

use crate::prelude::*;

fn reading_data(cycles: u32) -> Value {
    let reader = experiment("a", "echo a >> ran; echo \"{\\\"v\\\": $(cat data)}\" > $LLEM_METRICS");
    single(with(reader, json!({"inputs": ["data"]})), json!({"cycles": cycles}))
}

fn values(sandbox: &Sandbox) -> Value {
    nodes(&sandbox.manifest(), "experiment").iter().map(|run| run["metrics"]["v"].clone()).collect()
}

#[test]
fn a_replan_without_an_input_is_refused() {
    let sandbox = Sandbox::with_study(reading_data(2));
    sandbox.write("data", "1").exec().exits(0);
    fs::rename(sandbox.path("data"), sandbox.path("away")).unwrap();
    sandbox.write("study.json", reading_data(3).to_string());
    sandbox.resume(&["--replan"]).exits(2).says("cannot read the input data");
    assert_eq!(statuses(&sandbox.status(), "experiment"), ["completed"; 2]);

    let with_setup = with(reading_data(3), json!({"setup": [held("s")]}));
    sandbox
        .write("study.json", with_setup.to_string())
        .resume(&["--replan"])
        .exits(1)
        .says("cannot read the input data");
    fs::rename(sandbox.path("away"), sandbox.path("data")).unwrap();
    sandbox.resume(&[]).exits(0);
    assert_eq!((sandbox.ran().as_str(), values(&sandbox)), ("aasa", json!([1, 1, 1])));
}

#[test]
fn results_come_back_with_the_input_that_they_came_from() {
    let sandbox = Sandbox::with_study(reading_data(2));
    sandbox.write("data", "1").exec().exits(0);
    sandbox.write("data", "2").resume(&["--replan"]).exits(0).says("2 to run again");
    assert_eq!(sandbox.manifest()["set_aside"].as_object().unwrap().len(), 2);
    for value in [1, 2, 1] {
        sandbox.write("data", value.to_string()).resume(&["--replan"]).exits(0).says("Brought back: 2 runs");
        assert_eq!((sandbox.ran().as_str(), values(&sandbox)), ("aaaa", json!([value, value])));
    }
    sandbox
        .write("study.json", reading_data(3).to_string())
        .write("data", "3")
        .resume(&["--replan"])
        .exits(0);
    assert_eq!(values(&sandbox), json!([3, 3, 3]));
}
