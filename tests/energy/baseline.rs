//! The idle baseline, and gaps that end by temperature.

use serde_json::{Value, json};

use crate::rig::*;
use crate::support::{Sandbox, Signal, Terminal, nodes, wait_until, warning_codes};

fn baseline_of(seconds: f64) -> Value {
    json!({"measurement": {"baseline_seconds": seconds}})
}

#[test]
fn net_energy_is_gross_less_a_baseline_that_each_resume_measures_anew() {
    let second = "test -e go || { echo >began; sleep 60; }; simgpu load 0 300 1 measure";
    let sandbox =
        study(&[shell("first", "simgpu load 0 300 1 measure"), shell("second", second)], baseline_of(1.0))
            .gpus(1);
    let running = sandbox.start();
    sandbox.wait_for_file("began");
    running.signal(Signal::SIGTERM);
    running.wait().exits(143).says("aseline");
    sandbox.write("go", "").simgpu("set 0 idle_watts 90");
    sandbox.run(&["resume", "run"]).exits(0).says("aseline");
    for (name, idle) in [("first", 60.0), ("second", 90.0)] {
        let node = sandbox.result(name);
        assert_near(&node, "idle_watts", idle, 0.06);
        let net =
            metric(&node, "energy_joules") - metric(&node, "idle_watts") * metric(&node, "window_seconds");
        assert_near(&node, "net_joules", net, 1e-5);
        assert!(!warning_codes(&node).contains(&"unsteady_baseline"), "{node:#}");
    }
}

#[test]
fn the_baseline_waits_for_a_hot_gpu_to_settle() {
    let heat = json!({"setup": [shell("heat", "simgpu set 0 celsius 80 thermal_seconds 0.5")]});
    let sandbox = script("true", with(baseline_of(0.5), heat)).gpus(1);
    sandbox.exec().exits(0).says("35 °C");
    assert_eq!(metric(&sandbox.result("it"), "start_celsius"), 35.0);
}

#[test]
fn an_unsteady_baseline_gives_no_net_energy() {
    let sandbox = script("sleep 1", baseline_of(3.0)).gpus(1);
    let running = sandbox.start();
    running.wait_for("remaining");
    sandbox.simgpu("set 0 idle_watts 200");
    let joules = || sandbox.simgpu("get 0 joules").parse::<f64>().unwrap();
    let before = joules();
    wait_until("the load has lasted", || joules() > before + 100.0);
    sandbox.simgpu("set 0 idle_watts 60");
    running.wait().exits(0);
    assert_warns(&sandbox.result("it"), "unsteady_baseline", "idle power moved between");
    assert_absent(&sandbox.result("it"), &["idle_watts", "net_joules"]);
}

#[test]
fn a_run_below_the_baseline_has_gross_energy_and_no_net() {
    let sandbox = script("simgpu set 0 idle_watts 20; simgpu load 0 20 1 measure", baseline_of(1.0)).gpus(1);
    sandbox.exec().exits(0);
    let it = sandbox.result("it");
    assert_warns(&it, "below_idle", "below the idle");
    assert_watts(&it, "energy_joules", 20.0, 0.2);
    assert_absent(&it, &["idle_watts", "net_joules"]);
}

#[test]
fn by_default_the_baseline_takes_seconds_unless_the_question_rests_on_it() {
    let settling = |question| {
        let sandbox = Sandbox::with_study(
            json!({"name": "a", "experiments": [shell("it", "true")], "question": question}),
        );
        let sandbox = sandbox.gpus(1);
        sandbox.exec().exits(0).says("over 3s");
        find(&sandbox.manifest(), "settling_seconds").unwrap()
    };
    let seconds = ["energy_joules", "net_joules"].map(|metric| settling(json!({ "metric": metric })));
    assert!(seconds[0] < 9.0 && seconds[1] >= 9.0, "{seconds:?}");
    assert!(settling(json!({"metric": "wall_seconds", "against": "net_joules"})) >= 9.0);
}

fn find(value: &Value, key: &str) -> Option<f64> {
    let children = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|it| it.values()));
    value[key].as_f64().or_else(|| children.into_iter().find_map(|child| find(child, key)))
}

#[test]
fn a_signal_ends_the_baseline_at_once() {
    let sandbox = script("touch ran", baseline_of(1000.0)).gpus(1);
    let running = sandbox.start();
    running.wait_for("aseline");
    running.signal(Signal::SIGTERM);
    running.wait().exits(143);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_gap_lasts_until_the_gpu_is_cool_and_no_longer() {
    let experiments = [shell("light", "true"), shell("heavy", "simgpu load 0 400 1"), shell("next", "true")];
    let sandbox =
        study(&experiments, json!({"execution": {"cool_down": {"within_celsius": 2, "max_seconds": 100}}}))
            .gpus(1);
    sandbox.simgpu("set 0 celsius_per_watt 0.15");
    sandbox.exec().exits(0).says("37 °C");
    assert!(metric(&sandbox.result("heavy"), "peak_celsius") > 55.0);
    let next = sandbox.result("next");
    assert!(metric(&next, "start_celsius") <= 37.0, "{next:#}");
    assert_eq!(warning_codes(&next), ["short_window"]);
    let manifest = sandbox.manifest();
    let mut waits: Vec<_> =
        nodes(&manifest, "config_gap").iter().map(|gap| gap["waited_seconds"].as_f64().unwrap()).collect();
    waits.sort_by(f64::total_cmp);
    assert!(waits[0] < waits[1] && (1.0..20.0).contains(&waits[1]), "{waits:?}");
}

#[test]
fn a_gap_that_runs_out_warns_on_the_next_experiment_even_with_only_a_cpu_thermometer() {
    let heat = shell("heat", "echo 75000 >sys/class/hwmon/hwmon0/temp1_input; sleep 0.3");
    let sandbox =
        study(&[heat, shell("next", "true")], json!({"execution": {"cool_down": {"max_seconds": 0.5}}}));
    hwmon(&sandbox, 0, "k10temp", &[("temp1_input", "40000")]);
    sandbox.exec().exits(0);
    let next = sandbox.result("next");
    assert_warns(&next, "cool_down_timeout", "max_seconds");
    assert_warns(&next, "started_hot", "cpu started at 75 °C and idles at 40 °C");
}

#[test]
fn a_terminal_shows_watts_and_temperatures_and_enter_skips_the_cooling() {
    let heat = "simgpu set 0 load_watts 250 celsius 70 thermal_seconds 1e6; \
                until test -e seen; do sleep 0.05; done";
    let cool_down = json!({"execution": {"cool_down": {"max_seconds": 1000}}});
    let sandbox =
        study(&[shell("heat", heat), shell("next", "true")], with(baseline_of(2.0), cool_down)).gpus(1);
    let mut terminal = Terminal::start(sandbox.command(&["exec", "study.json", "--out", "run"]));
    terminal.wait_for("Idle baseline: 1s remaining");
    terminal.wait_for("250 W, 70 °C");
    sandbox.write("seen", "");
    terminal.wait_for("70 °C, target 37 °C, at most 16m");
    terminal.press("\n");
    terminal.exits(0);
    let next = sandbox.result("next");
    assert!(!warning_codes(&next).contains(&"cool_down_timeout"), "{next:#}");
    assert_warns(&next, "started_hot", "70 °C");
}

#[test]
fn a_baseline_on_a_steadily_busy_gpu_gives_no_net_energy() {
    let sandbox = script("simgpu set 0 load_watts 0; simgpu load 0 250 1 measure", baseline_of(1.2)).gpus(1);
    sandbox.simgpu("set 0 load_watts 200");
    sandbox.exec().exits(0).says("gpu.0 was 100% busy during the baseline");
    assert_warns(&sandbox.result("it"), "busy_baseline", "gpu.0 was 100% busy");
    assert_absent(&sandbox.result("it"), &["idle_watts", "net_joules"]);
}
