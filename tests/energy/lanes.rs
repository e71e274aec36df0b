//! Energy on several lanes of one host.

use serde_json::json;

use crate::rig::*;
use crate::support::nodes;

const EXEC: [&str; 5] = ["exec", "study.json", "--out", "run", "--lanes"];

fn on(lanes: &str) -> Vec<&str> {
    EXEC.into_iter().chain([lanes]).collect()
}

#[test]
fn each_lane_has_its_own_gpus_and_baseline_and_none_has_the_cpu() {
    let load = r#"echo "$CUDA_VISIBLE_DEVICES" >>seen; simgpu load "$CUDA_VISIBLE_DEVICES" 300 1.5 measure"#;
    let more = json!({"execution": {"cycles": 2}, "measurement": {"baseline_seconds": 1}});
    let sandbox = script(load, more).gpus(4).env("CUDA_VISIBLE_DEVICES", "3,2,1");
    sandbox.simgpu("set 3 idle_watts 90");
    let _rapl = Rapl::package(&sandbox);
    sandbox.run(&on("0,1+2")).exits(0).says("no energy for cpu: lanes that share a host");
    let mut seen: Vec<_> = sandbox.read("seen").lines().map(String::from).collect();
    seen.sort();
    assert_eq!(seen, [format!("{},{}", uuid(2), uuid(1)), uuid(3)]);
    for node in nodes(&sandbox.manifest(), "experiment") {
        let is_alone = node["metrics"].get("gpu.3.joules").is_some();
        let (watts, idle) = if is_alone { (300.0, 90.0) } else { (360.0, 120.0) };
        assert_watts(node, "energy_joules", watts, 0.05);
        assert_near(node, "idle_watts", idle, 0.06);
        assert_absent(node, &["cpu_joules", "gpu.0.joules"]);
    }
}

#[test]
fn lanes_must_be_visible_gpus_that_no_other_lane_or_experiment_claims() {
    let sandbox = script("true", json!({})).gpus(3).env("CUDA_VISIBLE_DEVICES", "0,1");
    sandbox.run(&on("0,2")).exits(2).says("no visible GPU");
    sandbox.run(&on(&format!("0,{}", uuid(2)))).exits(2).says("no visible GPU");
    sandbox.run(&on(&format!("1,{}", uuid(1)))).exits(2).says("in two lanes");
    let straying =
        study(&[with(shell("it", "true"), json!({"env": {"CUDA_VISIBLE_DEVICES": "0"}}))], json!({}));
    straying.gpus(2).run(&on("0,1")).exits(2).says("out of its lane");
}
