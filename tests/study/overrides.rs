//! `--cycles`, `--order`, `--seed` and `--only`.

use serde_json::{Value, json};

use crate::support::{Sandbox, nodes};
use crate::{names, plan_in, refused_in};

fn sandbox(execution: Value) -> Sandbox {
    let points = [("gzip", 1), ("gzip", 6), ("xz", 1), ("xz", 6)];
    let swept =
        points.map(|(tool, level)| json!({"command": ["true"], "params": {"tool": tool, "level": level}}));
    let experiments = json!([swept, {"name": "idle, cold", "command": ["true"]}]);
    Sandbox::with_study(json!({"name": "s", "execution": execution, "experiments": experiments}))
}

#[test]
fn flags_plan_what_the_same_fields_would() {
    let written = plan_in(&sandbox(json!({"cycles": 3, "order": "shuffle", "seed": 7})), &["study.json"]);
    let other = sandbox(json!({"cycles": 9, "order": "reverse", "seed": 1}));
    assert_eq!(
        plan_in(&other, &["study.json", "--cycles", "3", "--order", "Shuffle", "--seed", "7"]),
        written
    );
    assert_ne!(plan_in(&other, &["study.json", "--cycles", "3", "--order", "shuffle"]), written);
    refused_in(&other, &["study.json", "--order", "latin"]).says("did you mean `latin_square`?");
}

#[test]
fn only_picks_by_name_or_by_params_and_keeps_ids() {
    let sandbox = sandbox(json!({}));
    let whole = plan_in(&sandbox, &["study.json"]);
    let cases: [(&[&str], &[&str]); 6] = [
        (&["idle, cold"], &["idle, cold"]),
        (&["level=6 tool=xz"], &["level=6 tool=xz"]),
        (&["tool=xz"], &["level=1 tool=xz", "level=6 tool=xz"]),
        (&["tool=g*,level=6.0"], &["level=6 tool=gzip"]),
        (&["idle*", "tool=xz, level=1"], &["level=1 tool=xz", "idle, cold"]),
        (&["level=1", "tool=gzip"], &["level=1 tool=gzip", "level=6 tool=gzip", "level=1 tool=xz"]),
    ];
    for (patterns, expected) in cases {
        let flags = patterns.iter().flat_map(|pattern| ["--only", pattern]);
        let plan = plan_in(&sandbox, &flags.chain(["study.json"]).collect::<Vec<_>>());
        assert_eq!(names(&plan), expected);
        assert!(
            plan["nodes"]
                .as_array()
                .unwrap()
                .iter()
                .all(|node| whole["nodes"].as_array().unwrap().contains(node))
        );
    }
}

#[test]
fn an_only_that_matches_nothing_says_what_would() {
    let sandbox = sandbox(json!({}));
    for (only, expected) in [
        ("tool=gzp", "the values of `tool` are gzip, xz; did you mean `gzip`?"),
        ("levle=1", "the params are level, tool; did you mean `level`?"),
        ("idle", "did you mean `idle, cold`?"),
        ("tool=xz,tool=gzip", "repeat --only"),
    ] {
        refused_in(&sandbox, &["study.json", "--only", "tool=xz", "--only", only])
            .says("matches no experiment")
            .says(expected);
    }
}

#[test]
fn the_run_records_them_and_a_replan_applies_them_again() {
    let sandbox = sandbox(json!({"cycles": 5}));
    sandbox.run(&["exec", "study.json", "--out", "run", "--cycles", "2", "--only", "idle*"]).exits(0);
    sandbox.run(&["resume", "run", "--replan"]).exits(0);
    assert_eq!(nodes(&sandbox.manifest(), "experiment").len(), 2);
}
