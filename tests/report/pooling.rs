//! Several runs of one study in one report.

use serde_json::json;

use crate::forge::{Forge, named, sweep, took};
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
    let mut moved = named(&["a"]);
    moved[0]["cwd"] = json!("elsewhere");
    assert_says(
        &report(&two_runs(Forge::new(moved, 2).on("Simulated A")), &["later"]),
        "the command or its settings differ",
    );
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

#[test]
fn unlike_gpus_are_pointed_out_first_and_stand_side_by_side_on_request() {
    let sandbox = two_runs(Forge::new(named(&["a", "b"]), 2).on("Simulated B"));
    assert!(
        report(&sandbox, &["later"]).lines().nth(1).unwrap().starts_with("These results mix unlike GPUs")
    );
    assert_says(&report(&sandbox, &["later"]), "--by gpu puts them side by side");
    let apart = json(&sandbox, &["later", "--by", "gpu"]);
    assert_eq!(each(&apart, "/metrics/wall_seconds/mean"), json!([1.0, 2.0, 1.0, 2.0]));
    assert_eq!(apart["answer"]["groups"][1]["by"], json!({"gpu": "Simulated B"}));
    assert_eq!(csv(&sandbox, &["later", "--by", "gpu", "--runs"])[2]["gpu"], "Simulated B");
    for format in ["table", "markdown", "latex", "html"] {
        let text = report(&sandbox, &["later", "--by", "gpu", "--format", format]);
        assert_says(&text, "for gpu=Simulated B");
        assert_says(&text, "With gpu=Simulated B, wall time is clearly 2.0");
        assert!(!text.contains("mix unlike"), "{text}");
    }
    assert_eq!(
        json(&sandbox, &["later", "--by", "run"])["answer"]["groups"][1]["by"],
        json!({"run": "later"})
    );
    assert_eq!(each(&json(&sandbox, &["later", "--by", "host"]), "/metrics/wall_seconds/n"), json!([4, 4]));
}

#[test]
fn a_param_named_gpu_wins_over_the_model() {
    let sandbox = Forge::new(sweep(json!({"gpu": [0, 1]})), 1).on("Simulated A").run(|_| took(1.0));
    assert_eq!(json(&sandbox, &["--by", "gpu"])["answer"]["groups"][1]["by"], json!({"gpu": 1}));
}

#[test]
fn the_cycles_that_a_replan_adds_are_no_blocks_with_the_earlier_ones() {
    let experiment = |at: usize| {
        let script = format!(
            r#"echo "{{\"x\": $((100 + {at} + LLEM_CYCLE * 20 + LLEM_CYCLE * {at} % 2))}}" > "$LLEM_METRICS""#
        );
        json!({"name": format!("e{at}"), "command": ["sh", "-c", script]})
    };
    let study = |count| json!({"name": "s", "execution": {"cycles": 3}, "experiments": Vec::from_iter((0..count).map(experiment))});
    let sandbox = Sandbox::with_study(study(3));
    sandbox.exec().exits(0);
    let blocks = || json(&sandbox, &["--metric", "x"])["answer"]["blocks"]["cycles"].clone();
    assert_eq!(blocks(), true);
    sandbox.write("study.json", study(5).to_string()).run(&["resume", "run", "--replan"]).exits(0);
    assert_eq!(blocks(), false);
    assert_says(&report(&sandbox, &[]), "2 experiments ran later than the rest (e3, e4)");
}
