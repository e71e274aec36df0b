//! RAPL, hwmon, and machines with no meter at all.

use serde_json::json;

use crate::rig::*;
use crate::support::{nodes, warning_codes};

#[test]
fn rapl_counts_each_joule_once_through_many_wraps() {
    let sandbox = script("sleep 3", json!({}));
    let zones = [
        ("intel-rapl:0", "package-0", 100.0),
        ("intel-rapl:0/intel-rapl:0:0", "core", 70.0),
        ("intel-rapl:0/intel-rapl:0:1", "dram", 10.0),
        ("intel-rapl:1", "package-1", 80.0),
        ("intel-rapl:1/intel-rapl:1:0", "dram", 20.0),
        ("intel-rapl:2", "psys", 250.0),
        ("intel-rapl-mmio:0", "package-0", 100.0),
    ];
    let _rapl = Rapl::start(&sandbox, 60, &zones);
    let powercap = sandbox.path("sys/class/powercap");
    std::os::unix::fs::symlink(powercap.join(zones[2].0), powercap.join("intel-rapl:0:1")).unwrap();
    hwmon(&sandbox, 0, "nvme", &[("temp1_input", "80000")]);
    hwmon(&sandbox, 1, "coretemp", &[("temp1_input", "47000")]);
    sandbox.exec().exits(0);
    assert_eq!(sandbox.manifest()["energy_scope"], json!(["cpu", "dram"]));
    let it = sandbox.result("it");
    for (name, watts) in [("cpu_joules", 180.0), ("dram_joules", 30.0), ("energy_joules", 210.0)] {
        assert_watts(&it, name, watts, 0.03);
    }
    assert_eq!(metric(&it, "peak_celsius"), 47.0);
    assert_eq!(warning_codes(&it), [""; 0]);
}

#[test]
fn beside_a_gpu_the_cpu_is_reported_but_summed_only_if_asked() {
    for (scope, parts) in
        [(json!(null), &["gpu_joules"][..]), (json!(["gpu", "cpu"]), &["gpu_joules", "cpu_joules"])]
    {
        let sandbox = script("sleep 0.2", json!({"measurement": {"energy": scope}})).gpus(1);
        let _rapl = Rapl::package(&sandbox);
        sandbox.exec().exits(0);
        let it = sandbox.result("it");
        assert!(metric(&it, "cpu_joules") > 0.0);
        assert_near(&it, "energy_joules", parts.iter().map(|part| metric(&it, part)).sum(), 1e-5);
    }
}

#[test]
fn a_frozen_package_leaves_the_sum_absent() {
    let sandbox = script("sleep 0.2", json!({}));
    let _rapl = Rapl::start(
        &sandbox,
        1000,
        &[("intel-rapl:0", "package-0", 50.0), ("intel-rapl:1", "package-1", 0.0)],
    );
    sandbox.exec().exits(0).says("cpu.1 gives no reading");
    let it = sandbox.result("it");
    assert_absent(&it, &["cpu_joules", "energy_joules"]);
    assert_warns(&it, "counter_frozen", "cpu.1");
}

#[test]
fn a_dram_zone_that_never_counts_stays_out_of_the_scope() {
    let sandbox = script("sleep 0.2", json!({}));
    let _rapl =
        Rapl::start(&sandbox, 1000, &[("intel-rapl:0", "package-0", 50.0), ("intel-rapl:0:0", "dram", 0.0)]);
    sandbox.exec().exits(0);
    let it = sandbox.result("it");
    assert_eq!(metric(&it, "energy_joules"), metric(&it, "cpu_joules"));
}

#[test]
fn amd_gpus_are_read_from_either_power_file_and_a_second_die_from_its_board() {
    let only = |name, list| with(shell(name, "true"), json!({"env": {"ROCR_VISIBLE_DEVICES": list}}));
    let sandbox = study(&[shell("all", "true"), only("third", "GPU-c3"), only("die", "1")], json!({}));
    hwmon(&sandbox, 2, "amdgpu", &[("power1_average", "200000000"), ("temp1_input", "51000")]);
    hwmon(&sandbox, 3, "amdgpu", &[("power1_average", "0")]);
    hwmon(
        &sandbox,
        10,
        "amdgpu",
        &[("power1_input", "500000000"), ("temp2_input", "64000"), ("device/unique_id", "c3")],
    );
    sandbox.exec().exits(0);
    for (name, watts, celsius) in [("all", 700.0, 64.0), ("third", 500.0, 64.0), ("die", 200.0, 51.0)] {
        let node = sandbox.result(name);
        assert_watts(&node, "energy_joules", watts, 1e-3);
        assert_eq!(metric(&node, "start_celsius"), celsius);
        assert_eq!(warning_codes(&node).contains(&"shared_board"), name == "die");
    }
}

#[test]
fn with_no_meter_a_study_runs_and_says_once_what_is_missing() {
    let sandbox =
        script("true", json!({"execution": {"cycles": 3}, "measurement": {"baseline_seconds": 1000}}));
    let output = sandbox
        .exec()
        .exits(0)
        .says("libnvidia-ml.so.1")
        .says("\n  cpu: powercap has no RAPL")
        .says("llem doctor");
    assert_eq!(output.stderr.matches("no energy meter").count(), 1, "{}", output.stderr);

    for node in nodes(&sandbox.manifest(), "experiment") {
        assert!(!node["metrics"].to_string().contains("joule"), "{node:#}");
        assert_eq!(warning_codes(node), [""; 0]);
    }
}

#[test]
fn require_energy_refuses_before_anything_runs() {
    let requiring =
        |scope| script("touch ran", json!({"measurement": {"require_energy": true, "energy": scope}}));
    for (sandbox, cause) in
        [(requiring(json!(null)), "no energy meter"), (requiring(json!(["gpu", "cpu"])).gpus(1), "RAPL")]
    {
        sandbox.exec().exits(2).says("require_energy").says(cause);
        assert!(!sandbox.path("ran").exists() && !sandbox.path("run").exists());
    }
}
