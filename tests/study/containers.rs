//! The libraries' container functions. The engines' tests run the containers.

use serde_json::json;

use crate::{DHALL, NICKEL, plan, plan_of};

#[test]
fn each_function_only_sets_the_container_in_both_languages() {
    let tools = ["docker", "podman", "apptainer"];
    let [nickel, dhall] = [
        r#"llem.TOOL { image = "i", cache = "c", mounts = ["/m"], args = ["-a"] } { name = "TOOL", command = ["a"] }"#,
        r#"llem.TOOL llem.Container::{ image = "i", cache = "c", mounts = [ "/m" ], args = [ "-a" ] }
           llem.Experiment::{ name = "TOOL", command = [ "a" ] }"#,
    ]
    .map(|each| tools.map(|tool| each.replace("TOOL", tool)).join(", "));
    let container =
        |tool| json!({"tool": tool, "image": "i", "cache": "c", "mounts": ["/m"], "args": ["-a"]});
    let expected = plan_of(
        tools.map(|tool| json!({"name": tool, "command": ["a"], "container": container(tool)})).into(),
    );
    assert_eq!(
        plan("study.ncl", &format!("{NICKEL} {{ name = \"s\", experiments = [{nickel}] }}")),
        expected
    );
    assert_eq!(
        plan("study.dhall", &format!("{DHALL} in {{ name = \"s\", experiments = [ {dhall} ] }}")),
        expected
    );
}
