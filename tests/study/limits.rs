//! Runaway studies meet a limit, and Ctrl+C ends them.

use serde_json::json;

use crate::support::{LLEM, Running, Sandbox, Signal, is_alive, wait_until};
use crate::{NICKEL, refused, refused_in};

const ENDLESS: &str =
    r#"let rec f = fun n => 1 + f (n + 1) in { name = std.trace "begun" "s", experiments = f 0 }"#;

#[test]
fn endless_recursion_meets_the_limit_of_memory_or_of_time() {
    let sandbox = Sandbox::new();
    sandbox.write("study.ncl", ENDLESS);
    refused_in(&sandbox, &["--eval-gib", "0.05"])
        .says("more than the limit of 0.05 GiB")
        .says("endless recursion");
    refused_in(&sandbox, &["--eval-seconds", "0.5"])
        .says("longer than the limit of 0.5s")
        .says("--eval-seconds");
}

#[test]
fn deep_nesting_is_refused_in_every_language() {
    let nested = |levels: usize| format!("{}1{}", "[".repeat(levels), "]".repeat(levels));
    refused("study.json", &nested(100)).says("study.json:1: ").says("limit of 64 levels");
    refused("study.ncl", &nested(100)).says("study.ncl:1: ").says("limit of 64 levels");
    for file in ["study.json", "study.ncl", "study.dhall"] {
        refused(file, &nested(200_000)).says("nested").says("deeply");
    }
    refused("study.ncl", "let rec x = { a = x, b = x } in x").says("does a value hold itself?");
}

#[test]
fn a_study_over_a_million_nodes_is_refused_before_it_is_built() {
    let study = |execution| {
        json!({"name": "s", "execution": execution, "experiments": [{"command": ["true"]}]}).to_string()
    };
    refused("study.json", &study(json!({"cycles": 1e12}))).says("execution.cycles: ").says("1,000,000");
    refused("study.json", &study(json!({"cycles": 500_001, "config_gap_seconds": 1})))
        .says("makes 1,000,001 nodes");
    // With `cool_down`, a cycle gap of no seconds is a node too.
    refused("study.json", &study(json!({"cycles": 333_335, "cool_down": {}}))).says("makes 1,000,003 nodes");
    refused_in(Sandbox::new().write("a.json", study(json!({}))), &["a.json", "--cycles", "1000001"])
        .says("the limit is 1,000,000");
    for axes in ["{ a = llem.range 1 1e12 1 }", "let r = llem.range 1 1000 1 in { a = r, b = r, c = r }"] {
        let study = format!("{NICKEL} {{ name = \"s\", experiments = llem.sweep ({axes}) (fun p => {{}}) }}");
        refused("study.ncl", &study).says("study.ncl:1: ").says("the limit is 1,000,000");
    }
}

/// Starts an endless evaluation, and gives the evaluator's pid.
fn evaluating(sandbox: &Sandbox, prelude: &str) -> (Running, i32) {
    sandbox.write("study.ncl", ENDLESS);
    let running =
        sandbox.launch(sandbox.program("sh", &["-c", &format!("{prelude} exec \"$0\" exec"), LLEM]));
    running.wait_for("begun");
    let mut processes =
        procfs::process::all_processes().unwrap().filter_map(|process| process.ok()?.stat().ok());
    let evaluator = processes.find(|stat| stat.ppid == running.pid()).unwrap().pid;
    (running, evaluator)
}

#[test]
fn ctrl_c_ends_an_evaluation_even_if_it_was_inherited_as_ignored() {
    for prelude in ["", "trap '' INT;"] {
        let sandbox = Sandbox::new();
        let (running, evaluator) = evaluating(&sandbox, prelude);
        running.signal(Signal::SIGINT);
        running.wait().exits(130).says("nothing was run");
        assert!(!is_alive(evaluator) && !sandbox.path("results").exists());
    }
}

#[test]
fn the_evaluator_dies_with_llem() {
    let sandbox = Sandbox::new();
    let (running, evaluator) = evaluating(&sandbox, "");
    // Stopped, it could never reach a limit and end by itself.
    crate::support::signal(evaluator, Signal::SIGSTOP);
    running.signal(Signal::SIGKILL);
    wait_until("the evaluator is gone", || !is_alive(evaluator));
}
