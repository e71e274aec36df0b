use serde_json::{Value, json};

use crate::rig::{Report, candidate, report_says, slope, study};
use crate::support::scripts::sh;
use crate::support::{Sandbox, nodes};

#[test]
fn a_search_finds_the_winner_and_reports_it_from_confirming_runs_alone() {
    let sandbox = Sandbox::with_study(study(slope(30), "delay<=12.5"));
    sandbox.exec().exits(0);
    let (report, manifest) = (Report::of(&sandbox), sandbox.manifest());
    let (search, winner, runs) = (report.search(0), report.winner(0), sandbox.read("ran").lines().count());
    assert_eq!((&manifest["status"], &winner["params"]), (&json!("completed"), &json!({"x": 12})));
    assert_eq!(json!([search["runs"], search["candidates"], search["settled"]]), json!([runs, 30, true]));
    assert!(runs < 30 && nodes(&manifest, "experiment").len() == runs && search["runs_saved"] == 90 - runs);

    let order = search["order"].as_array().unwrap();
    let params =
        |step: &Value| &report.0["experiments"][step["experiment"].as_u64().unwrap() as usize]["params"];
    let ran = sandbox.read("ran");
    assert!(order.iter().zip(ran.lines()).all(|(step, line)| line.starts_with(&params(step).to_string())));
    let confirming: Vec<&Value> = order.iter().filter(|step| step["purpose"] == "confirm").collect();
    let cost =
        |step: &&Value| manifest["nodes"][step["id"].as_str().unwrap()]["metrics"]["cost"].as_f64().unwrap();
    let (summary, mean) = (&winner["metrics"]["cost"], confirming.iter().map(cost).sum::<f64>() / 3.0);
    assert!(summary["n"] == 3 && (summary["mean"].as_f64().unwrap() - mean).abs() < 1e-9, "{summary}");

    let unmeasured =
        report.0["experiments"].as_array().unwrap().iter().filter(|each| each["metrics"] == json!({}));
    assert_eq!(search["never_run"], unmeasured.count());
    let phrases = [
        "settled on it, as within 2% of the best",
        "from 3 confirming runs alone",
        "Never run, ",
        "that saved",
    ];
    let text = report_says(&sandbox, &[], &phrases);
    assert!(!text.contains("pending") && !text.contains("more cycles"), "{text}");
    report_says(&sandbox, &["--where", "delay<=5"], &["this is not its own answer"]);
    report_says(&sandbox, &["--format", "html"], &["best mean so far", "Never run, "]);
    sandbox.run(&["plot", "run", "--kind", "search", "--output", "search.svg"]).exits(0);
    assert!(sandbox.read("search.svg").contains(&format!("{runs} runs")));
}

#[test]
fn each_group_gets_its_own_winner_or_none_and_failures_do_not_end_the_study() {
    let mut experiments = Vec::new();
    for (gpu, slowness) in [("fast", 1.0), ("slow", 100.0)] {
        for (engine, x) in
            ["a", "b"].into_iter().flat_map(|engine| (1..=5).map(move |x| (engine, f64::from(x))))
        {
            let cost = if engine == "a" { 13.0 } else { 10.0 } / x;
            let mut experiment = candidate(json!({"gpu": gpu, "engine": engine, "x": x}), cost, slowness * x);
            if engine == "b" && x == 5.0 {
                experiment["command"] = sh("echo out of memory >&2; exit 1");
            }
            experiments.extend((engine, x).ne(&("a", 2.0)).then_some(experiment));
        }
    }
    let mut study = study(experiments, "delay<=6");
    study["question"]["by"] = json!(["gpu"]);
    study["execution"]["max_consecutive_failures"] = json!(1);
    let sandbox = Sandbox::with_study(study);
    sandbox.exec().exits(0);
    let report = Report::of(&sandbox);
    assert_eq!(report.winner(0)["params"], json!({"gpu": "fast", "engine": "b", "x": 4}));
    assert_eq!(
        json!([report.winner(1), report.search(1)["settled"], report.search(1)["candidates"]]),
        json!([null, true, 9])
    );
    report_says(&sandbox, &[], &["No experiment for gpu=slow meets delay <= 6", "failed"]);
}

#[test]
fn capacity_is_the_same_search_with_a_param_as_its_metric() {
    let rates = (1..=200).map(|rate| candidate(json!({"rate": rate}), 1.0, f64::from(rate) / 137.6));
    let mut study = study(rates.collect(), "delay<=1");
    study["question"]["metric"] = json!("rate");
    let sandbox = Sandbox::with_study(study);
    sandbox.exec().exits(0);
    let report = Report::of(&sandbox);
    assert!(
        (135..=137).contains(&report.winner(0)["params"]["rate"].as_u64().unwrap()),
        "{}",
        sandbox.read("ran")
    );
    assert!(report.search(0)["settled"] == true && report.search(0)["runs"].as_u64().unwrap() <= 16);
}

#[test]
fn a_formula_is_searched_among_the_experiments_that_the_question_chooses() {
    let mut study = study(slope(12), "x<=8");
    study["metrics"] = json!([{"name": "total", "formula": "cost + 4 * x"}]);
    study["question"]["metric"] = json!("total");
    let sandbox = Sandbox::with_study(study);
    sandbox.exec().exits(0);
    let report = Report::of(&sandbox);
    assert!([5, 6].contains(&report.winner(0)["params"]["x"].as_u64().unwrap()));
    assert!(report.search(0)["candidates"] == 8 && !sandbox.read("ran").contains(":12"));
}

#[test]
fn excluding_the_winners_runs_leaves_no_claim_that_the_search_settled() {
    let mut experiments = slope(8);
    let script = r#"echo '{"cost": 1, "delay": 1, "wall_seconds": 1}' > $LLEM_METRICS"#;
    experiments.push(json!({"params": {"x": 9}, "command": sh(script)}));
    let sandbox = Sandbox::with_study(study(experiments, "delay<=20"));
    sandbox.exec().exits(0);
    report_says(&sandbox, &[], &["x=9, at", "settled on it"]);
    let text = report_says(&sandbox, &["--exclude", "bad_metrics"], &["this is not its own answer"]);
    assert!(!text.contains("settled") && !text.contains("x=9, at"), "{text}");
}

#[test]
fn a_search_by_gpu_has_its_verdict() {
    let mut study = study(slope(8), "delay<=5.5");
    study["question"]["by"] = json!(["gpu"]);
    let sandbox = Sandbox::with_study(study);
    sandbox.exec().exits(0);
    let report = Report::of(&sandbox);
    assert_eq!((&report.search(0)["settled"], &report.winner(0)["params"]["x"]), (&json!(true), &json!(5)));
}
