//! `llem doctor`.

use serde_json::{Value, json};

use crate::rig::*;
use crate::support::Sandbox;

fn finding<'a>(survey: &'a Value, subject: &str) -> &'a Value {
    let mut findings = survey["findings"].as_array().unwrap().iter();
    findings
        .find(|finding| finding["subject"] == subject)
        .unwrap_or_else(|| panic!("no {subject} in {survey:#}"))
}

#[test]
fn a_bare_machine_is_told_what_is_missing_and_how_to_get_it() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["doctor"])
        .exits(0)
        .prints("libnvidia-ml.so.1")
        .prints("modprobe intel_rapl_msr")
        .prints("without energy");
    let survey = sandbox.run(&["doctor", "--json"]).exits(0).json();
    assert_eq!(survey["scope"], json!([]));
    for subject in ["gpu", "cpu", "dram", "cpu temperature"] {
        let finding = finding(&survey, subject);
        assert!(finding["available"] == false && finding["fix"].is_string(), "{finding:#}");
    }
}

#[test]
fn each_meter_is_tried_and_not_merely_listed() {
    let sandbox = Sandbox::new().gpus(4).env("CUDA_VISIBLE_DEVICES", "0,1,2");
    sandbox.simgpu("set 1 has_counter 0 other_pid 4242");
    sandbox.simgpu("set 2 lost 1");
    sandbox.simgpu("set 3 counter_gain 0");
    let _rapl = Rapl::package(&sandbox);
    hwmon(&sandbox, 0, "coretemp", &[("temp1_input", "47000")]);
    let survey = sandbox.run(&["doctor", "--json"]).exits(0).json();
    let expected = [
        ("gpu.0", true, ": energy counter"),
        ("gpu.1", true, "no energy counter; another process is on it"),
        ("gpu.2", false, "neither energy nor power"),
        ("gpu.3", true, "counter does not work; hidden by CUDA_VISIBLE_DEVICES"),
        ("cpu.0", true, "energy counter"),
        ("dram", false, "no RAPL counter for DRAM"),
    ];
    for (subject, available, detail) in expected {
        let finding = finding(&survey, subject);
        assert!(
            finding["available"] == available && finding["detail"].as_str().unwrap().contains(detail),
            "{finding:#}"
        );
    }
    assert_eq!(
        (&finding(&survey, "gpu.0")["watts"], &finding(&survey, "cpu")["celsius"]),
        (&json!(60.0), &json!(47.0))
    );
    assert_eq!((&survey["scope"], &survey["machine"]["gpus"][1]["uuid"]), (&json!(["gpu"]), &json!(uuid(1))));
}

#[test]
fn a_counter_that_cannot_be_opened_names_the_fix() {
    let sandbox = Sandbox::new();
    // Permissions would not stop root, so the file is missing instead.
    sandbox.write("sys/class/powercap/intel-rapl:0/name", "package-0\n");
    sandbox.run(&["doctor"]).exits(0).prints("cannot read").prints("sudo chmod a+r");
}

#[test]
fn an_old_driver_measures_by_power_and_is_promised_no_settings() {
    let sandbox = with_old_driver(script("sleep 0.3", json!({})));
    let survey = sandbox.run(&["doctor", "--json"]).exits(0).json();
    assert_eq!(finding(&survey, "gpu settings")["detail"], "no GPU here has a power limit to set");
    sandbox.exec().exits(0);
    assert_watts(&sandbox.result("it"), "gpu_joules", 100.0, 0.001);
    for gpu in [json!({"power_limit_watts": 200}), json!({"clock_mhz": 1200})] {
        let sandbox = with_old_driver(study(&[with(shell("it", "true"), json!({"gpu": gpu}))], json!({})));
        sandbox.exec().exits(2).says("has no such setting; update the driver");
    }
}
