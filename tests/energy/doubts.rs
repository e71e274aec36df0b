//! Warnings about the conditions of a measurement.

use serde_json::json;

use crate::rig::*;
use crate::support::warning_codes;

#[test]
fn throttling_and_a_counter_that_disagrees_with_power_are_flagged() {
    let sandbox = script("simgpu load 0 500 2 measure", json!({})).gpus(4);
    sandbox.simgpu("set 1 throttle_bits 64");
    sandbox.simgpu("set 2 counter_gain 1.4");
    // Idle, application clocks and display slow no work.
    sandbox.simgpu("set 3 throttle_bits 259");
    sandbox.exec().exits(0);
    let it = sandbox.result("it");
    assert_warns(&it, "throttled", "by its power limit");
    assert_warns(&it, "throttled", "by heat");
    assert_warns(&it, "counter_power_disagree", "gpu.2");
    assert_eq!(warning_codes(&it).len(), 3, "{it:#}");
    assert_near(&it, "throttled_seconds", metric(&it, "window_seconds"), 0.01);
}

#[test]
fn company_on_the_gpu_is_flagged_whenever_it_comes() {
    let visitor = format!("simgpu set 0 other_pid {}", std::process::id());
    let experiments = [
        shell("visited", &format!("simgpu load 0 200 1.6 & {visitor}; wait; simgpu set 0 other_pid 0")),
        shell("joined", &visitor),
        shell("preceded", "sleep 0.3; simgpu set 0 other_pid 0"),
        shell("leaky", "sleep 0.3; simgpu set 0 memory_mib 4000"),
        shell("cramped", "true"),
    ];
    let sandbox = study(&experiments, json!({})).gpus(1);
    sandbox.exec().exits(0);
    assert_warns(&sandbox.result("visited"), "gpu_shared", "gpu.0 during the attempt");
    assert_warns(&sandbox.result("joined"), "gpu_shared", "after the attempt");
    assert_warns(&sandbox.result("preceded"), "gpu_shared", "gpu.0 before the attempt");
    assert_warns(&sandbox.result("leaky"), "gpu_memory_left", "left 4000 MiB");
    assert_warns(
        &sandbox.result("cramped"),
        "gpu_memory_left",
        "4000 MiB of memory was in use on gpu.0 before",
    );
}

#[test]
fn a_start_well_above_the_idle_temperature_is_flagged() {
    let heat = shell("cold", "sleep 0.3; simgpu set 0 celsius 70 thermal_seconds 10000");
    let sandbox = study(&[heat, shell("hot", "true")], json!({})).gpus(1);
    sandbox.exec().exits(0);
    assert!(!warning_codes(&sandbox.result("cold")).contains(&"started_hot"));
    assert_warns(&sandbox.result("hot"), "started_hot", "started at 70 °C and idles at 35 °C");
    assert_eq!(metric(&sandbox.result("hot"), "start_celsius"), 70.0);
}

#[test]
fn a_driver_that_answers_late_raises_no_alarm_about_our_own_process() {
    let load = "simgpu load 0 200 1.3 & sleep 0.1; simgpu set 0 listing_lag_seconds 1.5; wait";
    let sandbox = study(&[shell("it", load), shell("next", "true")], json!({})).gpus(1);
    sandbox.exec().exits(0);
    for name in ["it", "next"] {
        assert!(!warning_codes(&sandbox.result(name)).contains(&"gpu_shared"), "{:#}", sandbox.result(name));
    }
}

#[test]
fn a_limit_that_moves_and_a_limit_or_clock_that_is_not_held_are_flagged() {
    let asking = |name, gpu, script| with(shell(name, script), json!({ "gpu": gpu }));
    let experiments = [
        asking("rounded", json!({"clock_mhz": 1000, "power_limit_watts": 200}), "sleep 0.6"),
        asking("too fast", json!({"clock_mhz": 1500, "power_limit_watts": 350}), "sleep 0.6"),
        shell("moved", "sleep 0.6; simgpu set 0 limit_watts 150; sleep 0.6"),
    ];
    let sandbox = study(&experiments, json!({})).gpus(1);
    sandbox.simgpu("set 0 held_mhz 1200 outside_limit_watts 300");
    sandbox.exec().exits(0).says("has no clock_mhz 1000 (nearest: 1005 MHz);");
    let rounded = sandbox.result("rounded");
    assert!(warning_codes(&rounded).iter().all(|&code| code == "short_window"), "{rounded:#}");
    assert_warns(&sandbox.result("too fast"), "clock_not_held", "1200 MHz on average, and not the 1500");
    assert_warns(&sandbox.result("too fast"), "power_limit_not_held", "300 W, and not the 350 W");
    assert_warns(&sandbox.result("moved"), "power_limit_moved", "between 150 and 300 W");
}
