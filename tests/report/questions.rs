//! The study's own question, its formulas and its prices.

use serde_json::{Value, json};

use crate::forge::{Forge, completed, named, sweep};
use crate::scenes::{assert_near, assert_says, csv, each, json, report};
use crate::support::Sandbox;

/// Energy per token falls with the rate, and the latency rises.
fn rates(more: Value) -> Sandbox {
    let mut forge =
        Forge::new(sweep(json!({"model": ["a", "b"], "rate": [10, 20, 40]})), 3).on("Simulated GPU");
    forge.study.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    forge.run(|run| {
        let (rate, size) = (run.number("rate"), if run.params["model"] == "a" { 1.0 } else { 2.0 });
        let (joules, tokens) = (run.noisy(3600.0 * size, 0.001), 1000.0 * rate);
        completed(json!({
            "energy_joules": joules, "gpu_joules": joules, "gpu.0.joules": joules, "window_seconds": 36,
            "output_tokens": tokens, "joules_per_output_token": joules / tokens, "delay": rate * size,
        }))
    })
}

fn winners(sandbox: &Sandbox, args: &[&str]) -> Value {
    json(sandbox, args)["answer"]["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| group["best_label"].clone())
        .collect()
}

fn writing(name: &str, metrics: &str) -> Value {
    json!({"name": name, "command": ["sh", "-c", format!("echo '{metrics}' > \"$LLEM_METRICS\"")]})
}

#[test]
fn the_studys_question_is_answered_and_each_flag_replaces_its_part() {
    let question =
        json!({"metric": "output_tokens", "better": "high", "where": ["delay<=40"], "by": ["model"]});
    let sandbox = rates(json!({"question": question}));
    assert_eq!(winners(&sandbox, &[]), json!(["model=a rate=40", "model=b rate=20"]));
    assert_eq!(winners(&sandbox, &["--where", "delay<=20"]), json!(["model=a rate=20", "model=b rate=10"]));
    assert_eq!(winners(&sandbox, &["--where", ""]), json!(["model=a rate=40", "model=b rate=40"]));
    assert_eq!(winners(&sandbox, &["--by", "", "--metric", "delay"]), json!(["model=a rate=10"]));
}

#[test]
fn exec_ends_with_the_answer_to_the_studys_question() {
    let experiments = [
        writing("a", r#"{"x": 1, "y": 5}"#),
        writing("b", r#"{"x": 2, "y": 6}"#),
        writing("c", r#"{"x": 9, "y": 99}"#),
    ];
    let metrics = json!([{"name": "z", "formula": "x * y", "unit": "apples", "better": "high"}]);
    let question = json!({"metric": "z", "where": ["y<10"]});
    let sandbox = Sandbox::with_study(
        json!({"name": "s", "experiments": experiments, "metrics": metrics, "question": question}),
    );
    assert_says(&sandbox.exec().exits(0).stdout, "Highest z with y < 10: b, at 12 apples.");
}

#[test]
fn a_numeric_param_can_be_the_metric() {
    let sandbox = rates(json!({}));
    let capacity = ["--metric", "rate", "--where", "delay<=40", "--by", "model"];
    assert_eq!(winners(&sandbox, &capacity), json!(["model=a rate=40", "model=b rate=20"]));
    let table = report(&sandbox, &capacity);
    assert_says(
        &table,
        "model=b rate=20. The next that was run, model=b rate=40, is outside the limit (delay 80).",
    );
    assert_says(&table, "model=a rate=40. The study has no value beyond it");
    assert_eq!(csv(&sandbox, &capacity)[0]["rate"], "10");
    report(&sandbox, &[&capacity[..], &["--format", "html"]].concat());
    sandbox.run(&["report", "run", "--metric", "model"]).exits(2).says("not a number");
}

#[test]
fn a_formula_is_worked_out_for_each_run_and_is_absent_where_it_has_no_value() {
    let sandbox = Forge::new(named(&["a"]), 3).run(|run| completed(json!({"x": ([1, 4, 0][run.cycle - 1])})));
    let define = ["--define", "inverse=1/x", "--metric", "inverse"];
    let found = &json(&sandbox, &define)["experiments"][0]["metrics"]["inverse"];
    assert_eq!((&found["n"], &found["mean"]), (&json!(2), &json!(0.625)));
    let runs = csv(&sandbox, &[&define[..], &["--runs"]].concat());
    assert_eq!(runs.iter().map(|run| &run["inverse"]).collect::<Vec<_>>(), ["1", "0.25", ""]);
    assert_says(&report(&sandbox, &["--define", "never=x/0"]), "There is no `never`");
    assert_says(&report(&sandbox, &[&define[..], &["--format", "markdown"]].concat()), "inverse = 1/x");
}

#[test]
fn a_bad_definition_or_price_is_refused_with_its_place() {
    let sandbox = rates(json!({}));
    let cases = [
        (["--define", "y=delay * / 2"], "at character 9"),
        (["--define", "y=dealy * 2"], "did you mean `delay`"),
        (["--define", "energy_joules=5"], "one of llem's own"),
        (["--define", "rate=5"], "is a param"),
        (["--define", "y=y+1"], "depend on itself"),
        (["--define", "y"], "NAME=FORMULA"),
        (["--cost", "usd_per_kwh=-1"], "at least 0"),
        (["--cost", "eur=1"], "usd_per_kwh"),
        (["--metric", "usd"], "--cost usd_per_kwh"),
    ];
    for (args, message) in cases {
        sandbox.run(&[&["report", "run"], &args[..]].concat()).exits(2).says(message);
    }
}

#[test]
fn plan_refuses_a_question_that_no_run_could_answer() {
    let experiment =
        json!({"params": {"n": 1}, "engine": {"kind": "vllm", "model": "m"}, "workload": {"requests": 1}});
    let cases = [
        (json!({"question": {"metric": "joules_per_output_tokn"}}), "did you mean `joules_per_output_token`"),
        (json!({"question": {"where": ["slo_attainment>=0.95"]}}), "needs a `workload.slo`"),
        (json!({"question": {"where": ["cache_hit_rate>=95"]}}), "write 0.95"),
        (json!({"question": {"by": ["m"]}}), "no experiment has the param `m`"),
        (
            json!({"metrics": [{"name": "x", "formula": "(n"}]}),
            "metrics[0].formula: expected `)` at character 3",
        ),
    ];
    for (mut study, message) in cases {
        (study["name"], study["experiments"]) = (json!("s"), json!([experiment]));
        Sandbox::with_study(study).run(&["plan", "study.json"]).exits(2).says(message);
    }
}

#[test]
fn dollars_and_carbon_come_from_the_users_prices_and_the_methods_give_each() {
    let sandbox = rates(json!({"cost": {"usd_per_kwh": 0.2, "pue": 1.5}}));
    let first =
        |args: &[&str], name: &str| json(&sandbox, args)["experiments"][0]["metrics"][name]["mean"].clone();
    // 1 Wh and 0.01 GPU-hours for 10,000 tokens.
    assert_near(&first(&[], "usd_per_million_output_tokens"), 0.03, 0.005);
    assert_eq!(first(&[], "co2e_grams"), Value::Null);
    let more = ["--cost", "usd_per_gpu_hour=2,grams_per_kwh=400"];
    assert_near(&first(&more, "usd"), 0.0203, 0.001);
    assert_near(&first(&more, "co2e_grams_per_million_output_tokens"), 60.0, 0.005);
    let methods = json(&sandbox, &more)["methods"].to_string();
    for fact in
        ["scope gpu", "PUE of 1.5", "0.2 USD per kWh", "GPU-hours at 2 USD", "400 g", "operational carbon"]
    {
        assert_says(&methods, fact);
    }
    let unmetered = Forge::new(named(&["a"]), 1).run(|_| completed(json!({"wall_seconds": 1})));
    assert_says(
        &report(&unmetered, &["--cost", "usd_per_kwh=1"]),
        "There is no `usd`: no run gave `energy_joules`",
    );
}

#[test]
fn a_commands_number_never_passes_as_a_measured_one() {
    let experiment =
        writing("a", r#"{"energy_joules": 5, "output_tokens": 7, "a\"b": 1, "NaN_count": 2, "loss": NaN}"#);
    let sandbox = Sandbox::with_study(json!({"name": "s", "experiments": [experiment]}));
    sandbox.exec().exits(0);
    let found = json(&sandbox, &[]);
    let means = ["own.energy_joules", "output_tokens", "NaN_count"]
        .map(|name| &found["experiments"][0]["metrics"][name]["mean"]);
    assert_eq!(means, [5.0, 7.0, 2.0]);
    assert_ne!(found["experiments"][0]["metrics"]["energy_joules"]["mean"], 5.0);
    assert_eq!(each(&found, "/warnings/0"), json!(["bad_metrics"]));
}

#[test]
fn nor_does_it_in_a_journal_from_before_own_names() {
    let sandbox = Forge::new(named(&["a"]), 3).on("Simulated GPU").run(|run| {
        run.leave("metrics.json", r#"{"energy_joules": 5}"#);
        completed(json!({"energy_joules": if run.cycle == 2 { 5 } else { 600 }}))
    });
    let found = json(&sandbox, &[]);
    assert_eq!(each(&found, "/metrics/energy_joules/mean"), json!([600.0]));
    assert_eq!(each(&found, "/metrics/own.energy_joules/mean"), json!([5.0]));
    assert_says(&report(&sandbox, &[]), "bad_metrics, in 1 run (a, cycle 2): llem measures energy_joules");
}

#[test]
fn a_metric_that_the_first_run_lacks_stops_the_study_there() {
    let meter = json!({"name": "wall", "command": ["sh", "-c", "while :; do echo 50; sleep 0.02; done"]});
    for (metric, advice) in
        [("acuracy", "did you mean `accuracy`"), ("joules_per_output_token", "output_tokens")]
    {
        let mut experiment = writing("a", r#"{"accuracy": 1}"#);
        experiment["command"][2] =
            format!("sleep 0.3; {}", experiment["command"][2].as_str().unwrap()).into();
        let sandbox = Sandbox::with_study(json!({
            "name": "s", "question": {"metric": metric}, "execution": {"cycles": 5}, "experiments": [experiment],
            "measurement": {"baseline_seconds": 0, "meters": [meter]},
        }));
        sandbox.exec().exits(1).says("which the first run did not give").says(advice).says("1/5");
        assert_says(&report(&sandbox, &[]), "which no run gave");
    }
}

#[test]
fn until_reads_a_formula() {
    let execution = json!({"cycles": 2, "until": {"metric": "y", "max_cycles": 30}});
    let study = json!({
        "name": "s", "execution": execution, "metrics": [{"name": "y", "formula": "2 * x"}],
        "experiments": [writing("a", r#"{"x": 3}"#)],
    });
    let sandbox = Sandbox::with_study(study);
    sandbox.exec().exits(0);
    let found = json(&sandbox, &[]);
    assert_eq!(found["until"]["precise"], 1);
    assert!(found["until"]["runs"].as_u64().unwrap() < 5, "{found}");
}
