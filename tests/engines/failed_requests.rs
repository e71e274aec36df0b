//! A request that goes wrong is never counted as a good one.

use serde_json::json;

use crate::rig::{Ran, Rig};

#[test]
fn each_kind_of_failure_is_counted_named_and_left_out_of_the_numbers() {
    let cases = [
        ("!error", "error in the stream: the sampler broke"),
        ("!field", "error in the stream: decode failed"),
        ("!bare", "error in the stream: runner stopped"),
        ("!cut", "the stream was cut"),
        ("!end", "the stream ended before the answer did"),
        ("!500", "HTTP 500: =overloaded"),
        ("!plain", "not a stream of events"),
        ("!drop", "no response"),
        ("!hang", "not finished after 3s"),
    ];
    let workload = json!({"concurrency": 4, "request_timeout_seconds": 3});
    let ran = Rig::new().prompts(&cases.map(|(prompt, _)| prompt), 180).workload(workload).completes();
    let counts = ["requests", "failed_requests", "output_tokens"].map(|name| ran.metric(name));
    assert_eq!((counts, ran.warnings()), ([180.0, 9.0, 171.0 * 4.0], vec!["failed_requests"]));
    for (row, (_, error)) in ran.rows()[171..].iter().zip(cases) {
        assert!(row["error"].starts_with(error), "{row:?}");
        assert_eq!([&row["ttft_seconds"], &row["latency_seconds"], &row["output_tokens"]], [""; 3]);
    }
}

#[test]
fn over_five_percent_fails_the_experiment() {
    let ran = Rig::new().prompts(&["!error"], 19).fails("over 5% of the requests failed");
    ran.output.says("the sampler broke");
}

#[test]
fn a_hopeless_load_is_given_up_early() {
    let counted = Rig::new().quirks("refuse-all").workload(json!({"requests": 100, "warmup": 0}));
    assert_eq!(counted.fails("HTTP 500").bodies().len(), 6);
    let timed = json!({"requests": null, "duration_seconds": 3600, "warmup": 0});
    assert_eq!(Rig::new().quirks("refuse-all").workload(timed).fails("HTTP 500").bodies().len(), 20);
}

#[test]
fn nothing_is_measured_after_a_warm_up_without_any_answer() {
    let ran = Rig::new().quirks("refuse-all").fails("warm-up: 3 of 3 requests failed");
    assert_eq!(ran.bodies().len(), 3);
}

#[test]
fn a_failure_in_warm_up_is_flagged_but_not_counted() {
    let ran = Rig::new().quirks("refuse-first").completes();
    assert_eq!((ran.metric("failed_requests"), ran.warnings()), (0.0, vec!["warmup_failed"]));
}

#[test]
fn an_engine_that_dies_under_load_is_blamed_with_the_line_that_says_why() {
    let ran = Rig::new().prompts(&["!die"], 3).fails("exited with status 9");
    assert!(ran.node["error"].as_str().unwrap().contains("RuntimeError: CUDA out of memory"), "{}", ran.node);
}

#[test]
fn a_failed_request_makes_an_engine_look_neither_faster_nor_cheaper() {
    let rig = Rig::new().timing(20, 0).prompts(&["!500"], 20);
    let simulated = json!({"name": "plug", "command": ["sh", "-c", "while echo 100; do sleep 0.05; done"]});
    let measurement = json!({"measurement": {"meters": [simulated], "baseline_seconds": 0}});
    let output = rig.write_study(measurement).exec().exits(0);
    let ran = Ran::first(rig.sandbox, output);
    let by_rate = ran.metric("requests_per_second") * ran.metric("window_seconds");
    let by_energy = ran.metric("energy_joules") / ran.metric("joules_per_request");
    assert_eq!([ran.metric("answered_requests"), by_rate, by_energy].map(f64::round), [19.0; 3]);
}
