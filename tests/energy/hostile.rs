//! Counters that break llem's assumptions: disturbed by reading, uneven, slow, or blind most of the time.

use serde_json::{Value, json};

use crate::rig::*;
use crate::support::{Sandbox, warning_codes};

fn method(name: &str) -> Value {
    json!({"measurement": {"gpu_method": name}})
}

#[test]
fn a_counter_that_reading_disturbs_is_found_out_and_read_within_three_percent() {
    let loads = "simgpu load 1 300 8 other & simgpu load 0 300 8 measure; wait";
    let sandbox = script(loads, json!({})).gpus(2);
    sandbox.simgpu("set 0 read_loss_seconds 0.01");
    let output = sandbox.exec().exits(0).says("counter of gpu.0 makes it lose energy");
    assert!(!output.stderr.contains("counter of gpu.1"), "{}", output.stderr);
    let it = sandbox.result("it");
    assert_watts(&it, "gpu.0.joules", 300.0, 0.03);
    assert_watts(&it, "gpu.1.joules", 300.0, 0.02);
    assert_eq!(warning_codes(&it), [""; 0]);
    let used =
        |at: usize| (it["meters"][at]["method"].as_str(), it["meters"][at]["pace_seconds"].as_f64().unwrap());
    assert!(matches!(used(0), (Some("counter"), 0.09..0.15)), "{it:#}");
    assert!(matches!(used(1), (Some("sparse_counter"), 0.9..1.3)), "{it:#}");
    sandbox
        .run(&["report", "run", "--format", "markdown"])
        .exits(0)
        .prints("which reading disturbs, read only every");
}

#[test]
fn doctor_tells_disturbed_counters_from_those_that_are_merely_odd() {
    let kinds = [
        ("read_loss_seconds 0.01", true),
        ("read_loss_seconds 0.002", true),
        ("read_loss_seconds 0.01 lag_seconds 0.015", true),
        ("read_loss_seconds 0.01 step_seconds 0.02 step_jitter 0.5", true),
        ("counter_gain 0.5", false),
        ("step_jitter 0.9", false),
        ("step_seconds 0.5", false),
        ("lag_seconds 0.05", false),
        ("sampled_share 0.25", false),
    ];
    let sandbox = Sandbox::new().gpus(kinds.len());
    kinds
        .iter()
        .enumerate()
        .for_each(|(gpu, (fields, _))| drop(sandbox.simgpu(&format!("set {gpu} {fields}"))));
    let survey = sandbox.run(&["doctor", "--json"]).exits(0).json();
    for (gpu, (fields, is_disturbed)) in kinds.into_iter().enumerate() {
        let detail = survey["findings"][gpu]["detail"].as_str().unwrap();
        assert_eq!(detail.contains("reading it loses energy"), is_disturbed, "{fields}: {detail}");
    }
}

#[test]
fn uneven_steps_other_periods_slow_calls_and_a_part_time_sensor_stay_within_three_percent() {
    let kinds = [
        "step_jitter 0.5",
        "step_seconds 0.02",
        "step_seconds 0.25",
        "lag_seconds 0.05",
        "sampled_share 0.25",
    ];
    let others: String = (1..kinds.len()).map(|gpu| format!("simgpu load {gpu} 300 8.6 & ")).collect();
    let sandbox = script(&format!("{others} sleep 0.3; simgpu load 0 300 8 measure; wait"), json!({}))
        .gpus(kinds.len());
    kinds.iter().enumerate().for_each(|(gpu, fields)| drop(sandbox.simgpu(&format!("set {gpu} {fields}"))));
    sandbox.exec().exits(0);
    (0..kinds.len())
        .for_each(|gpu| assert_watts(&sandbox.result("it"), &format!("gpu.{gpu}.joules"), 300.0, 0.03));
}

#[test]
fn gpu_method_chooses_one_way_and_never_falls_back_on_the_other() {
    let by_power = script("simgpu load 0 300 2 measure", method("power")).gpus(1);
    by_power.simgpu("set 0 counter_gain 2");
    by_power.exec().exits(0);
    let it = by_power.result("it");
    assert_watts(&it, "energy_joules", 300.0, 0.15);
    assert_eq!((it["meters"][0]["method"].as_str(), warning_codes(&it)), (Some("power"), vec![]));

    let by_counter = script("sleep 0.2; simgpu set 0 joules 0; sleep 0.3", method("counter")).gpus(1);
    by_counter.exec().exits(0);
    assert_absent(&by_counter.result("it"), &["energy_joules"]);
    assert_warns(&by_counter.result("it"), "counter_reset", "its energy is absent");

    let without = script("true", method("counter")).gpus(1);
    without.simgpu("set 0 has_counter 0");
    without.exec().exits(2).says("gpu.0 has no energy counter");
}
