//! Reports of runs that llem really made.

use serde_json::{Value, json};

use crate::forge::sweep;
use crate::scenes::{assert_near, assert_says, csv, each, json, report};
use crate::support::{Sandbox, Signal};
use crate::table::assert_fits;

/// Reports the value of a shell expression as `tokens_per_second`.
fn reporting(name: &str, expression: &str) -> Value {
    let script = format!(r#"echo "{{\"tokens_per_second\": $(({expression}))}}" > "$LLEM_METRICS""#);
    json!({"name": name, "command": ["sh", "-c", script]})
}

#[test]
fn exec_ends_with_a_table_of_the_commands_own_metrics() {
    let experiments = [reporting("a", "40 + LLEM_CYCLE"), reporting("b", "77")];
    let sandbox =
        Sandbox::with_study(json!({"name": "s", "execution": {"cycles": 3}, "experiments": experiments}));
    let table = sandbox
        .run(&["exec", "study.json"])
        .exits(0)
        .prints("tokens_per_second")
        .prints(" 42")
        .prints(" 77")
        .stdout;
    assert_fits(&table);
    sandbox.run(&["report", "--metric", "tokens_per_second"]).exits(0).prints("Highest tokens_per_second: b");
}

#[test]
fn the_table_that_ends_a_large_study_is_short() {
    let sandbox =
        Sandbox::with_study(json!({"name": "s", "experiments": sweep(json!({"n": Vec::from_iter(0..45)}))}));
    let table = sandbox.exec().exits(0).prints("more experiments not shown").stdout;
    assert!(table.lines().count() <= 40, "{table}");
}

#[test]
fn a_live_run_and_an_interrupted_one_are_reported_as_partial() {
    let waiting = json!({"name": "waiting", "command": ["sh", "-c", "echo > started; exec sleep 600"]});
    let sandbox = Sandbox::with_study(json!({"name": "s", "experiments": [reporting("done", "5"), waiting]}));
    let running = sandbox.start();
    sandbox.wait_for_file("started");
    assert_says(&report(&sandbox, &[]), "still running, so these results are partial");
    assert_eq!(each(&json(&sandbox, &[]), "/metrics/tokens_per_second/mean"), json!([5.0, null]));
    running.signal(Signal::SIGINT);
    running.wait().exits(130);
    assert_says(&report(&sandbox, &[]), "was interrupted, so these results are partial");
    assert_eq!(csv(&sandbox, &["--runs"])[1]["status"], "interrupted");
}

#[test]
fn until_widens_the_interval_says_so_and_counts_the_runs_saved() {
    let experiments =
        [reporting("steady", "1000 + LLEM_CYCLE"), reporting("noisy", "1000 + LLEM_CYCLE % 2 * 900")];
    let execution = json!({"cycles": 3, "until": {"metric": "tokens_per_second", "max_cycles": 8}});
    let sandbox =
        Sandbox::with_study(json!({"name": "s", "execution": execution, "experiments": experiments}));
    sandbox.exec().exits(0);
    let found = json(&sandbox, &[]);
    assert_eq!(each(&found, "/metrics/tokens_per_second/n"), json!([3, 8]));
    assert_eq!((&found["interval"], &found["until"]["saved"]), (&json!("widened"), &json!(5)));
    // scipy.stats.t.isf(0.0125, 2) is 6.2053468.
    assert_near(
        &found["experiments"][0]["metrics"]["tokens_per_second"]["ci95"][1],
        1002.0 + 6.205_346_8 / 3_f64.sqrt(),
        1e-9,
    );
    let table = report(&sandbox, &[]);
    assert_says(&table, "1 of 2 experiments reached that, in 11 runs; 5 runs saved");
    assert_says(&table, "widened");
    assert!(!table.contains("skipped") && !table.contains("3/8"), "{table}");
}

#[test]
fn the_estimate_that_init_suggests_reads_the_trace_in_the_same_unit() {
    let flags = ["--trace", "t.csv", "--trace-unit", "milliseconds"];
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "timestamp,input_tokens,output_tokens\n0,50,50\n200,90,20\n");
    sandbox.run(&[&["init"], &flags[..]].concat()).exits(0).prints(&flags.join(" "));
}
