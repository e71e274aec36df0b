//! Several runs of one study in one report.

use serde_json::json;

use crate::forge::{Forge, named, took};
use crate::scenes::{assert_says, csv, each, json, report};
use crate::support::Sandbox;

fn two_runs(later: Forge) -> Sandbox {
    let sandbox = Forge::new(named(&["a", "b"]), 2).on("Simulated A").run(|_| took(1.0));
    later.write(&sandbox, "later", |_| took(2.0));
    sandbox
}

#[test]
fn experiments_are_matched_by_name_and_params() {
    let sandbox = two_runs(Forge::new(named(&["c", "a"]), 2).on("Simulated A"));
    let pooled = json(&sandbox, &["later"]);
    assert_eq!(each(&pooled, "/metrics/wall_seconds/n"), json!([4, 2, 2]));
    assert_eq!(each(&pooled, "/metrics/wall_seconds/mean"), json!([1.5, 1.0, 2.0]));
    assert_eq!(csv(&sandbox, &["later", "--runs"])[2]["run"], "later");
    let table = report(&sandbox, &["later"]);
    assert!(table.contains("Pooled from 2 runs") && !table.contains("differ between"), "{table}");
}

#[test]
fn other_hardware_and_a_changed_command_are_said() {
    let changed = vec![json!({"name": "a", "command": ["false"]})];
    let table = report(&two_runs(Forge::new(changed, 2).on("Simulated B")), &["later"]);
    assert_says(&table, "The hardware differs between results: GPU-0 is Simulated B and was Simulated A");
    assert_says(&table, "For 1 experiment, the command or its settings differ");
}

#[test]
fn other_scopes_other_studies_and_the_same_run_twice_are_refused() {
    let sandbox = two_runs(Forge { scope: &["cpu", "dram"], ..Forge::new(named(&["a"]), 2) });
    sandbox
        .run(&["report", "run", "later"])
        .exits(2)
        .says("scope of run is gpu and that of later is cpu+dram");
    sandbox.run(&["report", "run", "./run"]).exits(2).says("the same run");
    let mut other = Forge::new(named(&["a"]), 2);
    other.study["name"] = "other".into();
    two_runs(other).run(&["report", "run", "later"]).exits(2).says("only runs of one study");
}

#[test]
fn a_damaged_journal_is_named() {
    let sandbox = Forge::new(named(&["a"]), 3).run(|run| took(run.cycle as f64 + 0.25));
    let journal = "run/journal/000001-main.log";
    sandbox.write(journal, sandbox.read(journal).replace("2.25", "7.25"));
    assert_says(&report(&sandbox, &[]), "The journal is damaged at run/journal/000001-main.log:6");
    assert_eq!(each(&json(&sandbox, &[]), "/metrics/wall_seconds/mean"), json!([2.25]));
}
