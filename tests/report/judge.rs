//! Which runs count, and who wins.

use serde_json::{Value, json};

use crate::forge::{Forge, Planned, completed, failed, named, sweep, took, warned};
use crate::scenes::{assert_says, each};
use crate::support::Sandbox;

fn report(sandbox: &Sandbox, more: &[&str]) -> Value {
    sandbox.run(&[&["report", "run", "--format", "json"], more].concat()).exits(0).json()
}

fn winner(report: &Value) -> &Value {
    &report["answer"]["groups"][0]["best_label"]
}

fn headline(report: &Value) -> String {
    report["answer"]["headline"].to_string()
}

/// Experiments on servers of their own, each with this workload.
fn served(names: &[&str], workload: Value, cycles: u32) -> Forge {
    let engine = |name| json!({"kind": "openai", "url": "http://127.0.0.1:9", "model": name});
    Forge::new(
        names
            .iter()
            .map(|name| json!({"name": name, "engine": engine(name), "workload": workload}))
            .collect(),
        cycles,
    )
}

/// The codes that the manual says keep a run from winning.
fn defects() -> Vec<String> {
    let page = include_str!("../../docs/warnings.md");
    let rows = page.lines().filter(|row| row.contains("| spoils") || row.contains("| outside the limits"));
    rows.map(|row| row.split('`').nth(1).unwrap().to_owned()).collect()
}

#[test]
fn whichever_defect_flatters_the_worse_setting_the_better_wins() {
    let defects = defects();
    assert!(defects.len() > 15, "{defects:?}");
    let mut forge = Forge::new(sweep(json!({"defect": defects, "setting": ["better", "worse"]})), 3);
    forge.study["question"] = json!({"by": ["defect"]});
    let sandbox = forge.run(|run| match run.params["setting"].as_str() {
        Some("better") => took(run.noisy(1.0, 0.01)),
        _ => warned(took(run.noisy(0.6, 0.01)), run.params["defect"].as_str().unwrap(), "planted"),
    });
    let groups = report(&sandbox, &[])["answer"]["groups"].clone();
    assert_eq!(groups.as_array().unwrap().len(), defects.len());
    for group in groups.as_array().unwrap() {
        assert!(group["best_label"].as_str().unwrap().ends_with("setting=better"), "{group}");
    }
}

#[test]
fn where_nothing_counts_the_numbers_are_shown_as_spoiled_with_the_fix() {
    let sandbox = Forge::new(named(&["a", "b"]), 2).run(|_| warned(took(7.25), "prompts_cut", "cut"));
    let found = report(&sandbox, &[]);
    assert_eq!((winner(&found), each(&found, "/verdict")), (&Value::Null, json!(["spoiled", "spoiled"])));
    assert_eq!((each(&found, "/counts/spoiled"), each(&found, "/metrics")), (json!([2, 2]), json!([{}, {}])));
    let table = sandbox.run(&["report", "run"]).exits(0).stdout;
    ["no run counts", "Raise the context size", "7.25 spoiled"]
        .iter()
        .for_each(|text| assert_says(&table, text));
    assert_eq!(winner(&report(&sandbox, &["--include", "prompts_cut"])), "a");
}

#[test]
fn one_failed_request_in_a_thousand_spoils_nothing_but_fifty_do() {
    let sandbox = Forge::new(named(&["1", "50"]), 2)
        .run(|run| warned(took(1.0), "failed_requests", &format!("{} of 1000 requests failed", run.name)));
    assert_eq!(each(&report(&sandbox, &[]), "/verdict"), json!(["best", "spoiled"]));
}

#[test]
fn a_warning_that_shows_the_energy_to_be_wrong_takes_only_that_away() {
    let outcome = completed(json!({"energy_joules": 5, "wall_seconds": 1}));
    let sandbox = Forge::new(named(&["a"]), 2).run(|_| warned(outcome.clone(), "counted_twice", "twice"));
    let metrics = &report(&sandbox, &[])["experiments"][0]["metrics"];
    assert_eq!((&metrics["energy_joules"], &metrics["wall_seconds"]["n"]), (&Value::Null, &json!(2)));
}

#[test]
fn a_rate_that_overloads_the_server_is_not_its_capacity() {
    let sandbox = Forge::new(sweep(json!({"rate": [20, 40, 80, 160]})), 2).run(|run| {
        if run.number("rate") > 44.0 { warned(took(1.0), "engine_overloaded", "behind") } else { took(1.0) }
    });
    assert_eq!(winner(&report(&sandbox, &["--metric", "rate"])), "rate=40");
}

#[test]
fn a_setting_that_mostly_fails_does_not_win_but_one_that_failed_once_does() {
    for (failures, expected) in [(4, "steady"), (1, "quick")] {
        let sandbox = Forge::new(named(&["quick", "steady"]), 5).run(|run| match run.name {
            "quick" if run.cycle <= failures => failed("out of memory"),
            "quick" => took(1.0),
            _ => took(2.0),
        });
        assert_eq!(winner(&report(&sandbox, &[])), expected);
    }
}

fn attaining(requests: u32, shares: [f64; 2]) -> Sandbox {
    served(&["fast", "slow"], json!({"slo": {"ttft_seconds": 1}}), 1).run(|run| {
        let (rate, share) = if run.name == "fast" { (200, shares[0]) } else { (100, shares[1]) };
        completed(json!({"output_tokens_per_second": rate, "slo_attainment": share, "requests": requests}))
    })
}

#[test]
fn an_slo_is_a_limit_unless_the_reader_clears_it() {
    let sandbox = attaining(100, [0.01, 1.0]);
    assert_eq!(winner(&report(&sandbox, &[])), "slow");
    assert_eq!(winner(&report(&sandbox, &["--where", ""])), "fast");
    assert_eq!(winner(&report(&sandbox, &["--where", "slo_attainment>=0"])), "fast");
}

#[test]
fn too_few_requests_are_said_not_to_show_a_limit_with_how_many_would() {
    let found = report(&attaining(50, [1.0, 1.0]), &[]);
    assert_eq!(
        (winner(&found), &found["answer"]["groups"][0]["limits_shown"]),
        (&json!("fast"), &json!(false))
    );
    assert_says(&headline(&found), "not shown: that takes about 59 requests, and it has 50");
}

#[test]
fn one_that_may_have_met_a_limit_by_chance_gives_way_to_one_that_is_shown_to() {
    let found = report(&attaining(100, [0.96, 1.0]), &[]);
    assert_eq!(each(&found, "/verdict"), json!(["not_shown", "best"]));
    assert_eq!(found["answer"]["groups"][0]["limits_shown"], true);
}

#[test]
fn a_limit_on_a_quantile_is_judged_on_the_requests_of_all_runs() {
    // Its p99 is 0.1, 0.1 and 2 s, whose mean is within the limit; but 8 of its 300 requests are not.
    let sandbox = served(&["bursty", "even"], json!({}), 3).run(|run: &mut Planned| {
        let slow = if run.name == "bursty" && run.cycle == 3 { 8 } else { 0 };
        run.leave(
            "requests.csv",
            &format!("ttft_seconds\n{}{}", "2\n".repeat(slow), "0.1\n".repeat(100 - slow)),
        );
        let (rate, p99) = (if run.name == "bursty" { 200 } else { 100 }, if slow > 0 { 2.0 } else { 0.1 });
        completed(json!({"output_tokens_per_second": rate, "ttft_p99_seconds": p99, "requests": 100}))
    });
    let found = report(&sandbox, &["--where", "ttft_p99_seconds<=1"]);
    assert_eq!(each(&found, "/verdict"), json!(["outside_limit", "best"]));
    assert_eq!(found["answer"]["groups"][0]["limits_shown"], true);
}

#[test]
fn a_lead_per_token_that_the_tokenizers_explain_names_no_winner() {
    for (joules, expected) in [(0.9, Value::Null), (0.5, json!("fine"))] {
        let sandbox =
            served(&["coarse", "fine"], json!({"input_tokens": 500, "requests": 10}), 2).run(|run| {
                let (joules, tokens) = if run.name == "fine" { (joules, 6500) } else { (1.0, 5000) };
                completed(json!({"joules_per_output_token": joules, "input_tokens": tokens, "requests": 10}))
            });
        assert_eq!(*winner(&report(&sandbox, &[])), expected);
    }
}

#[test]
fn equal_settings_on_a_drifting_machine_are_seldom_told_apart() {
    let studies = (0..40).filter(|study| {
        let mut forge = Forge::new(sweep(json!({"setting": [1, 2, 3, 4, 5, 6, 7, 8]})), 3);
        forge.study["execution"] = json!({"cycles": 3});
        forge.study["name"] = format!("drift-{study}").into();
        let sandbox = forge.run(|run| took(run.noisy(1.0 + 0.06 * run.position as f64 / 24.0, 0.002)));
        each(&report(&sandbox, &[]), "/verdict").to_string().contains("worse")
    });
    assert!(studies.count() <= 4);
}

#[test]
fn each_group_has_its_own_front_within_the_limits() {
    let sandbox = Forge::new(sweep(json!({"model": [1, 10], "size": [1, 2, 3]})), 2).run(|run| {
        let (model, size) = (run.number("model"), run.number("size"));
        completed(json!({"wall_seconds": model * size, "loss": model / size, "size_bytes": size}))
    });
    let found = report(&sandbox, &["--by", "model", "--against", "loss", "--where", "size_bytes<3"]);
    let fronts = Vec::from_iter(found["pareto"].as_array().unwrap().iter().map(|front| &front["front"]));
    assert_eq!(json!(fronts), json!([[0, 1], [3, 4]]));
}

#[test]
fn a_formula_takes_its_direction_from_its_inputs() {
    let sandbox =
        Forge::new(named(&["quick", "slow"]), 2).run(|run| took(if run.name == "quick" { 1.0 } else { 2.0 }));
    for formula in ["x=1/wall_seconds", "x=wall_seconds*3"] {
        assert_eq!(winner(&report(&sandbox, &["--define", formula, "--metric", "x"])), "quick");
    }
}

#[test]
fn a_formula_has_that_direction_in_a_front_too() {
    let sandbox = Forge::new(sweep(json!({"size": [1, 2, 3]})), 2)
        .run(|run| completed(json!({"wall_seconds": run.number("size"), "loss": 1.0 / run.number("size")})));
    let found = report(&sandbox, &["--define", "x=1/loss", "--against", "x"]);
    assert_eq!(found["pareto"][0]["front"], json!([0, 1, 2]));
}

#[test]
fn a_search_asks_which_way_is_better_where_the_name_does_not_tell() {
    let sandbox = Sandbox::new();
    let mut study = json!({"name": "s", "experiments": named(&["a", "b"]), "execution": {"search": {}}, "question": {"metric": "ndcg"}});
    sandbox.write("study.json", study.to_string());
    sandbox.run(&["plan", "study.json"]).exits(2).says("set question.better");
    study["question"]["better"] = "high".into();
    sandbox.write("study.json", study.to_string());
    sandbox.run(&["plan", "study.json"]).exits(0);
}
