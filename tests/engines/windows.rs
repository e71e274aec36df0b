//! What the window covers, and the energy that is charged to it.

use serde_json::json;

use crate::rig::{Ran, Rig, Row, number};

#[test]
fn the_steady_window_runs_from_the_last_first_token_to_the_last_send() {
    let workload =
        json!({"requests": 24, "concurrency": 4, "max_tokens": 10, "window": "steady", "warmup": 0});
    let ran = Rig::new().timing(200, 15).workload(workload).completes();
    let rows = ran.rows();
    let first_token = |row: &Row| number(row, "sent_seconds") + number(row, "ttft_seconds");
    let from = rows[..4].iter().map(first_token).fold(0.0, f64::max);
    let window = ran.metric("phase.measure.seconds");
    assert!((number(&rows[23], "sent_seconds") - from - window).abs() < 1e-5);
    // The first wave's first tokens are before it, and nearly all of the last wave after it.
    let tokens = ran.metric("output_tokens");
    assert!((160.0..=226.0).contains(&tokens), "{tokens}");
    assert!((20.0..=23.0).contains(&ran.metric("requests")));
    assert!((ran.metric("output_tokens_per_second") * window - tokens).abs() < 1e-2);
    assert_eq!(ran.warnings(), [""; 0]);
}

#[test]
fn a_timed_or_open_load_has_a_steady_window_too() {
    for load in [json!({"concurrency": 3}), json!({"rate": 30})] {
        let workload =
            json!({"requests": null, "duration_seconds": 2, "window": "steady", "input_tokens": 9});
        let ran = Rig::new().timing(100, 50).workload(workload).workload(load).completes();
        assert!(ran.metric("phase.measure.seconds") < 1.95, "{}", ran.node);
        assert!(ran.metric("output_tokens") < 4.0 * ran.rows().len() as f64);
    }
}

#[test]
fn a_steady_window_that_is_short_or_missing_is_flagged() {
    let steady = |requests| {
        let workload = json!({"requests": requests, "concurrency": 4, "window": "steady", "warmup": 0});
        Rig::new().timing(100, 200).workload(workload).completes()
    };
    assert_eq!(steady(5).warnings(), ["short_steady_window"]);
    let missing = steady(4);
    assert_eq!((missing.warnings(), missing.metric("output_tokens")), (vec!["no_steady_window"], 16.0));
}

#[test]
fn goodput_counts_only_requests_within_the_slo() {
    let goodput =
        |ttft| Rig::new().timing(30, 0).workload(json!({"slo": {"ttft_seconds": ttft}})).completes();
    assert_eq!(goodput(0.01).metric("goodput_per_second"), 0.0);
    let all = goodput(100.0);
    assert_eq!(all.metric("goodput_per_second"), all.metric("requests_per_second"));
}

#[test]
fn the_window_and_start_up_each_get_their_own_joules() {
    let rig = Rig::new().timing(100, 50).shell_engine("sleep 0.5; exec mock --port {port}");
    let simulated = json!({"name": "plug", "command": ["sh", "-c", "while echo 100; do sleep 0.05; done"]});
    let measurement = json!({"measurement": {"meters": [simulated], "baseline_seconds": 0}});
    let output = rig.write_study(measurement).exec().exits(0);
    let ran = Ran::first(rig.sandbox, output);
    let joules = 100.0 * ran.metric("phase.measure.seconds");
    for (name, expected) in [
        ("energy_joules", joules),
        ("joules_per_output_token", joules / 16.0),
        ("joules_per_request", joules / 4.0),
        ("phase.startup.joules", 100.0 * ran.metric("startup_seconds")),
    ] {
        assert!((ran.metric(name) / expected - 1.0).abs() < 1e-3, "{name} in {}", ran.node);
    }
}
