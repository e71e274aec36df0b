//! Windows, phases, and what derives from their energy.

use serde_json::json;

use crate::rig::*;
use crate::support::warning_codes;

#[test]
fn windows_are_within_two_percent_at_three_seconds_and_half_a_percent_at_ten() {
    // The loads run side by side, on counters that step at different phases.
    let loads = "sleep 0.5; simgpu load 0 400 10 measure & simgpu load 1 400 3 short; sleep 0.55; \
                 simgpu load 2 400 3 again; wait";
    let sandbox = script(loads, json!({})).gpus(3);
    sandbox.exec().exits(0);
    let it = sandbox.result("it");
    assert_near(&it, "gpu.0.joules", metric(&it, "true_joules"), 0.005);
    for phase in ["short", "again"] {
        let seconds = metric(&it, &format!("phase.{phase}.seconds"));
        assert_near(
            &it,
            &format!("phase.{phase}.joules"),
            (400.0 + 400.0 + 60.0) * seconds,
            0.02 * 400.0 / 860.0,
        );
    }
    assert_eq!(warning_codes(&it), [""; 0]);
}

#[test]
fn without_marks_the_window_is_the_whole_attempt_and_everything_derives_from_it() {
    let command =
        r#"simgpu load 0 300 3; sed -i 's/}/, "output_tokens": 100, "requests": 4}/' "$LLEM_METRICS""#;
    let sandbox = study(
        &[with(shell("it", command), json!({"prepare": ["simgpu", "load", "0", "400", "0.3"]}))],
        json!({}),
    );
    let sandbox = sandbox.gpus(1);
    sandbox.simgpu("set 0 has_instant_power 0 memory_mib 100");
    sandbox.exec().exits(0).says(" J");
    let it = sandbox.result("it");
    let (joules, seconds) = (metric(&it, "gpu_joules"), metric(&it, "window_seconds"));
    let truth = metric(&it, "true_joules");
    assert_near(&it, "gpu_joules", truth + 60.0 * (seconds - truth / 300.0), 0.02);
    let derived = [
        ("window_seconds", metric(&it, "wall_seconds")),
        ("energy_joules", joules),
        ("mean_watts", joules / seconds),
        ("edp_joule_seconds", joules * seconds),
        ("joules_per_output_token", joules / 100.0),
        ("joules_per_request", joules / 4.0),
        ("mean_clock_mhz", 1800.0),
        ("start_celsius", 35.0),
        ("peak_celsius", 35.0),
        ("throttled_seconds", 0.0),
        ("peak_gpu_memory_bytes", 104_857_600.0),
    ];
    for (name, value) in derived {
        assert_near(&it, name, value, 1e-5);
    }
    assert_absent(&it, &["idle_watts", "net_joules", "cpu_joules"]);
    assert_eq!(warning_codes(&it), [""; 0]);
}

#[test]
fn repeats_of_a_phase_add_up_and_the_series_shows_them() {
    let sandbox = script("simgpu load 0 200 1 step; sleep 0.4; simgpu load 0 200 1 step", json!({})).gpus(1);
    sandbox.exec().exits(0);
    let it = sandbox.result("it");
    assert_eq!(metric(&it, "phase.step.count"), 2.0);
    assert_near(&it, "phase.step.joules", 200.0 * metric(&it, "phase.step.seconds"), 0.05);
    let [begins, ends] =
        ["begin_seconds", "end_seconds"].map(|name| column(&sandbox, &it, "phases.csv", name));
    let [seconds, watts] = ["seconds", "watts"].map(|name| column(&sandbox, &it, "series.csv", name));
    let watts_at = |at: f64| watts[seconds.partition_point(|&row| row < Some(at))];
    assert_eq!(seconds[..3], [Some(0.0), Some(0.1), Some(0.2)]);
    assert_eq!(watts_at(begins[1].unwrap() + 0.5), Some(200.0));
    assert_eq!(watts_at(ends[0].unwrap() + 0.25), Some(60.0));
    assert_eq!(column(&sandbox, &it, "series.csv", "gpu.0.celsius")[5], Some(35.0));
}

#[test]
fn a_lost_series_is_said_once_also_where_a_score_reads_the_metrics_first() {
    let experiments = ["first", "second"].map(|name| {
        let mut experiment = shell(name, r#"mkdir "$LLEM_NODE_DIR/phases.csv"; simgpu load 0 200 1 step"#);
        experiment["score"] = json!(["true"]);
        experiment
    });
    let sandbox = study(&experiments, json!({})).gpus(1);
    sandbox.exec().exits(0);
    assert_warns(&sandbox.result("first"), "series_lost", "the metrics stand");
    assert!(!warning_codes(&sandbox.result("second")).contains(&"series_lost"));
}

#[test]
fn marks_are_timed_on_arrival_and_need_no_meter() {
    let marks = r#"exec >>"$LLEM_MARKS"; echo begin a; sleep 0.3; echo end a; echo begin b; echo end c"#;
    let sandbox = script(marks, json!({}));
    sandbox.exec().exits(0);
    let it = sandbox.result("it");
    assert!((0.2..=metric(&it, "wall_seconds")).contains(&metric(&it, "phase.a.seconds")), "{it:#}");
    assert_absent(&it, &["phase.a.joules", "phase.b.seconds", "energy_joules"]);
    assert_warns(&it, "unpaired_marks", "`begin b` has no end, `end c` has no begin");
}

#[test]
fn a_window_shorter_than_a_step_is_neither_zero_nor_trusted() {
    let sandbox = script("true", json!({})).gpus(1);
    sandbox.exec().exits(0);
    let it = sandbox.result("it");
    assert_watts(&it, "energy_joules", 60.0, 0.5);
    assert_warns(&it, "short_window", "of gpu.0");
}

#[test]
fn a_short_window_with_a_change_of_power_at_its_edges_has_no_energy() {
    let sandbox = script("sleep 0.3; simgpu load 0 400 0.25 measure", json!({})).gpus(1);
    sandbox.exec().exits(0);
    assert_warns(&sandbox.result("it"), "short_window", "its energy is absent");
    assert_absent(&sandbox.result("it"), &["energy_joules", "gpu.0.joules", "mean_watts"]);
}

#[test]
fn a_phase_too_short_for_the_sensor_has_no_energy_even_in_a_long_window() {
    let loads = "simgpu load 0 100 0.03 warmup; simgpu load 0 400 0.1 prefill; simgpu load 0 100 3 decode";
    let sandbox = script(loads, json!({})).gpus(1);
    sandbox.exec().exits(0);
    assert_warns(&sandbox.result("it"), "short_phase", "phase prefill holds fewer than 8 readings of gpu.0");
    assert_absent(&sandbox.result("it"), &["phase.prefill.joules"]);
}

#[test]
fn power_is_right_whether_or_not_the_card_gives_a_mean_of_the_last_second() {
    // 100 W, and 400 W from 0 to 3 s, with a new reading every tenth of a second.
    let joules_by = |at: f64| 100.0 * at + 300.0 * at.clamp(0.0, 3.0);
    let replay = r#"zero=$(simgpu replay 0 recording); sleep 4.6
        awk "BEGIN { printf \"begin measure %f\nend measure %f\n\", $zero, $zero + 3 }" >>"$LLEM_MARKS""#;
    for mean_seconds in [1.0, 0.01] {
        let row =
            |at: f64| format!("{at} {} 0\n", (joules_by(at) - joules_by(at - mean_seconds)) / mean_seconds);
        let sandbox = script(replay, json!({})).gpus(1);
        sandbox.write(
            "recording",
            (-10..50).map(|tenth| row(f64::from(tenth) / 10.0 + 0.03)).collect::<String>(),
        );
        sandbox.simgpu("set 0 has_counter 0 has_instant_power 0 idle_watts 100");
        sandbox.exec().exits(0);
        assert_near(&sandbox.result("it"), "energy_joules", 1200.0, 0.04);
    }
}
