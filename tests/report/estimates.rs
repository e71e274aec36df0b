//! `fit`, `estimate` and `init --trace`, on made-up runs of an engine whose costs are known.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::forge::{Forge, Planned, completed, sweep, warned};
use crate::support::{Output, Sandbox};

/// Seconds. The device draws `WATTS` while busy.
const INPUT: f64 = 1e-4;
const STEP: f64 = 0.01;
const OUTPUT: f64 = 2e-4;
const WATTS: f64 = 300.0;
const IDLE_WATTS: f64 = 50.0;

fn engines(axes: Value) -> Forge {
    let serve = |experiment: &Value| {
        let params = &experiment["params"];
        let mut workload = json!({
            "seed_per_cycle": false, "input_tokens": params["input"], "max_tokens": params["output"],
            "duration_seconds": 10, "window": "steady", "slo": {"ttft_seconds": 1, "tpot_seconds": 0.05},
        });
        // A stored study leaves out what is the default.
        if params["streams"] != 1 {
            workload["concurrency"] = params["streams"].clone();
        }
        let engine = json!({"kind": "openai", "url": "http://127.0.0.1:9"});
        json!({"name": experiment["name"], "params": params, "engine": engine, "workload": workload})
    };
    Forge::new(sweep(axes).iter().map(serve).collect(), 2).on("Simulated GPU")
}

/// Among others, a request misses one step. A param `slowness` multiplies every time.
fn outcome(run: &mut Planned) -> Value {
    let [streams, input, output] = ["streams", "input", "output"].map(|name| run.number(name));
    let steps = if streams > 1.0 { output + 1.0 } else { output };
    let each = (INPUT * input + STEP * steps / streams + OUTPUT * output)
        * run.params["slowness"].as_f64().unwrap_or(1.0);
    let requests = run.noisy(10.0 / each, 0.003);
    let row = format!("0,{},{input},{output}", each * streams);
    run.leave("requests.csv", &format!("sent_seconds,latency_seconds,input_tokens,output_tokens\n{row}\n"));
    completed(json!({
        "window_seconds": 10, "energy_joules": 10.0 * WATTS, "idle_watts": IDLE_WATTS, "charged_gpus": 2,
        "answered_requests": requests, "input_tokens": requests * input, "output_tokens": requests * output,
    }))
}

fn grid() -> Value {
    json!({"streams": [1, 4, 32], "input": [100, 1500], "output": [20, 200]})
}

fn measured() -> Sandbox {
    engines(grid()).run(outcome)
}

/// Each part is a start, an end, a rate and a prompt's length. Every answer has 100 tokens.
fn write_trace(sandbox: &Sandbox, parts: &[(f64, f64, f64, u32)]) {
    let mut text = "timestamp_seconds,input_tokens,output_tokens\n".to_owned();
    for (start, end, rate, input) in parts {
        for at in 0..((end - start) * rate).round() as u32 {
            writeln!(text, "{},{input},100", start + f64::from(at) / rate).unwrap();
        }
    }
    sandbox.write("trace.csv", text);
}

fn estimate(sandbox: &Sandbox, parts: &[(f64, f64, f64, u32)], flags: &[&str]) -> Output {
    write_trace(sandbox, parts);
    sandbox.run(&[&["estimate", "run", "--trace", "trace.csv"], flags].concat())
}

fn setting(parts: &[(f64, f64, f64, u32)], flags: &[&str]) -> Value {
    estimate(&measured(), parts, &[flags, &["--format", "json"]].concat()).exits(0).json()["settings"][0]
        .take()
}

fn models(sandbox: &Sandbox, flags: &[&str]) -> Vec<Value> {
    let output = sandbox.run(&[&["fit", "run", "--format", "json"], flags].concat()).exits(0);
    output.json()["models"].as_array().unwrap().clone()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 0.02, "{found} is not {expected}");
}

const QUIET: [(f64, f64, f64, u32); 1] = [(0.0, 7200.0, 0.1, 1000)];
const BURST: [(f64, f64, f64, u32); 3] =
    [(0.0, 1800.0, 0.2, 1000), (1800.0, 2100.0, 30.0, 1000), (2100.0, 3600.0, 0.2, 1000)];

#[test]
fn an_output_token_is_priced_at_each_batch() {
    let models = models(&measured(), &[]);
    assert_eq!(models.len(), 3);
    for model in models {
        let streams = model["params"]["streams"].as_f64().unwrap();
        assert_near(&model["per_output_token"]["value"], WATTS * (STEP / streams + OUTPUT));
        assert_near(&model["per_input_token"]["value"], WATTS * INPUT);
    }
}

#[test]
fn the_costs_add_up_to_a_request_where_they_grow_with_the_context() {
    let joules =
        |input: f64, output: f64| 2.0 + 0.03 * input + output * (1.0 + 0.002 * (input + output / 2.0));
    let axes = json!({"streams": [1], "input": [100, 600, 1500], "output": [20, 80, 200]});
    let sandbox = engines(axes).run(|run| {
        let mut outcome = outcome(run);
        let requests = outcome["metrics"]["answered_requests"].as_f64().unwrap();
        outcome["metrics"]["energy_joules"] =
            json!(requests * joules(run.number("input"), run.number("output")));
        outcome
    });
    let model = &models(&sandbox, &[])[0];
    let cost = |name: &str| model[name]["value"].as_f64().unwrap();
    let [input, output] =
        ["input_tokens", "output_tokens"].map(|it| model["mean_lengths"][it].as_f64().unwrap());
    let sum = cost("per_request") + input * cost("per_input_token") + output * cost("per_output_token");
    let report = sandbox.run(&["report", "run", "--format", "json"]).exits(0).json();
    let total = |name: &str| {
        let experiments = report["experiments"].as_array().unwrap().iter();
        experiments.map(|it| it["metrics"][name]["mean"].as_f64().unwrap()).sum::<f64>()
    };
    assert_near(&json!(sum), total("energy_joules") / total("answered_requests"));
    assert_near(&model["per_input_token"]["value"], 0.03);
}

#[test]
fn a_cost_is_that_of_a_device_which_the_load_has_warmed() {
    const SETTLED_CELSIUS: f64 = 40.0;
    let leak = |celsius: f64| 1.0 + 0.004 * celsius;
    let sandbox = engines(grid()).run(|run| {
        let celsius = if run.cycle == 1 { 10.0 } else { SETTLED_CELSIUS };
        run.leave("series.csv", &format!("seconds,celsius\n0,{}\n", 30.0 + celsius));
        let (mut outcome, watts) = (outcome(run), WATTS * leak(celsius));
        for (name, value) in [("start_celsius", 30.0), ("mean_watts", watts), ("energy_joules", 10.0 * watts)]
        {
            outcome["metrics"][name] = json!(value);
        }
        outcome
    });
    assert_near(&models(&sandbox, &[])[0]["per_input_token"]["value"], WATTS * leak(SETTLED_CELSIUS) * INPUT);
}

#[test]
fn a_lone_streams_pace_tells_the_time_of_decode_from_the_rest() {
    let sandbox = engines(json!({"streams": [1], "input": [100, 1500], "output": [50]})).run(|run| {
        let mut outcome = outcome(run);
        outcome["metrics"]["tpot_mean_seconds"] = json!(STEP + OUTPUT);
        outcome
    });
    assert_near(
        &models(&sandbox, &["--metric", "window_seconds"])[0]["per_output_token"]["value"],
        STEP + OUTPUT,
    );
    assert!(models(&sandbox, &[])[0]["per_output_token"].is_null());
}

#[test]
fn loads_that_follow_other_laws_are_fitted_apart() {
    let axes = json!({"streams": [1, 8], "input": [100, 600, 1500], "output": [20, 80, 200]});
    let sandbox = engines(axes).run(|run| {
        let mut outcome = outcome(run);
        let metrics = &mut outcome["metrics"];
        let tokens = ["input_tokens", "output_tokens"].map(|name| metrics[name].as_f64().unwrap());
        metrics["energy_joules"] = json!((tokens[0] + 10.0 * tokens[1]) / run.number("streams"));
        outcome
    });
    assert_near(&models(&sandbox, &[])[1]["per_input_token"]["value"], 1.0 / 8.0);
}

#[test]
fn a_cost_that_the_runs_cannot_tell_is_null_with_the_runs_that_would() {
    let sandbox = engines(json!({"streams": [4], "input": [500], "output": [20, 80, 200]})).run(outcome);
    let model = &models(&sandbox, &[])[0];
    assert_near(&model["per_output_token"]["value"], WATTS * (STEP / 4.0 + OUTPUT));
    assert!(model["per_input_token"].is_null() && model["per_request"].is_null(), "{model}");
    sandbox.run(&["fit", "run"]).exits(0).prints("input_tokens = 2000");
}

#[test]
fn a_spoiled_run_enters_no_fit() {
    let sandbox = engines(grid()).run(|run| {
        let mut outcome = outcome(run);
        if run.cycle == 1 && run.number("input") > 1000.0 {
            outcome["metrics"]["energy_joules"] = json!(WATTS);
            return warned(outcome, "prompts_cut", "prompts were cut");
        }
        outcome
    });
    assert_near(&models(&sandbox, &[])[0]["per_input_token"]["value"], WATTS * INPUT);
}

#[test]
fn a_commands_metric_is_split_for_each_of_its_settings() {
    let axes = json!({"bits": [4, 8], "n": [100, 900], "m": [10, 90]});
    let sandbox = Forge::new(sweep(axes), 2).run(|run| {
        let [bits, input, output] = ["bits", "n", "m"].map(|name| run.number(name));
        let cost = 5.0 + bits * input + 20.0 * output;
        completed(json!({"input_tokens": input, "output_tokens": output, "cost": cost}))
    });
    let model = &models(&sandbox, &["--metric", "cost"])[1];
    assert_eq!(model["params"], json!({"bits": 8}));
    assert_near(&model["per_input_token"]["value"], 8.0);
}

#[test]
fn cached_tokens_have_a_cost_of_their_own() {
    let axes = json!({"hits": [0, 400], "n": [100, 900], "m": [10, 90]});
    let sandbox = Forge::new(sweep(axes), 1).run(|run| {
        let [cached, fresh, output] = ["hits", "n", "m"].map(|name| run.number(name));
        let cost = 0.5 * cached + 3.0 * fresh + 20.0 * output;
        completed(json!({"input_tokens": fresh + cached, "cached_input_tokens": cached, "output_tokens": output, "cost": cost}))
    });
    assert_near(&models(&sandbox, &["--metric", "cost"])[0]["per_cached_token"]["value"], 0.5);
}

#[test]
fn what_is_no_total_is_not_split() {
    measured().run(&["fit", "run", "--metric", "idle_watts"]).exits(2).says("only a run's total");
}

#[test]
fn a_quiet_trace_pays_for_one_replica_and_its_idle_time() {
    let setting = setting(&QUIET, &["--cost", "usd_per_gpu_hour=3,grams_per_kwh=100"]);
    let busy = 720.0 * (1000.0 * INPUT + 100.0 * (STEP + OUTPUT));
    let kwh = (WATTS * busy + IDLE_WATTS * (7190.0 - busy)) / 3.6e6;
    for (name, expected) in
        [("peak_replicas", 1.0), ("gpu_hours", 4.0), ("kwh", kwh), ("usd", 12.0), ("co2e_grams", 100.0 * kwh)]
    {
        assert_near(&setting[name], expected);
    }
}

#[test]
fn the_fleet_grows_for_a_burst_alone() {
    // A request takes 0.12 s of a replica, and steps of 0.05 s leave 80% of its time for that: 4.5 replicas.
    let setting = setting(&BURST, &[]);
    let replicas =
        setting["timeline"].as_array().unwrap().iter().map(|period| period["replicas"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(replicas), [1, 1, 1, 1, 1, 1, 5, 1, 1, 1, 1, 1]);
}

#[test]
fn the_check_is_one_replicas_share_of_the_burst() {
    let check = estimate(&measured(), &BURST, &["--format", "json"]).exits(0).json()["check"].take();
    let expected = json!({"api": "completions", "trace_start_seconds": 1800.0, "trace_scale": 0.2, "duration_seconds": 1500.0});
    assert_eq!(check, expected);
}

#[test]
fn a_slice_is_priced_alone() {
    let flags = ["--trace-start-seconds=1800", "--trace-scale=0.2", "--duration-seconds=1500"];
    assert_eq!(setting(&BURST, &flags)["peak_replicas"], 1);
}

#[test]
fn load_outside_what_was_measured_gets_its_share_and_no_total() {
    let long_prompts = setting(&[(0.0, 600.0, 0.1, 30_000)], &[]);
    for setting in [long_prompts, setting(&BURST, &["--replicas", "1"])] {
        assert!(setting["unmeasured_share"].as_f64().unwrap() > 0.5 && setting["kwh"].is_null(), "{setting}");
    }
}

#[test]
fn one_pair_of_lengths_prices_no_other() {
    let sandbox = engines(json!({"streams": [1, 32], "input": [2000], "output": [60]})).run(outcome);
    estimate(&sandbox, &QUIET, &[]).exits(0).prints("No total");
}

#[test]
fn an_slo_that_no_fleet_meets_names_no_replicas() {
    assert!(setting(&QUIET, &["--slo", "tpot_seconds=0.005"])["peak_replicas"].is_null());
}

#[test]
fn a_quiet_hour_whose_one_request_is_too_slow_leaves_the_total() {
    let parts = [(0.0, 3600.0, 0.1, 100), (4000.0, 4010.0, 0.1, 1500)];
    assert_eq!(setting(&parts, &["--slo", "ttft_seconds=0.1"])["peak_replicas"], 1);
}

#[test]
fn the_cheapest_setting_is_named() {
    let mut axes = grid();
    axes["slowness"] = json!([2, 1]);
    estimate(&engines(axes).run(outcome), &BURST, &[]).exits(0).prints("Cheapest in GPU-hours: slowness=1.");
}

#[test]
fn every_format_and_figure_says_estimate_and_simulated() {
    let sandbox = measured();
    write_trace(&sandbox, &QUIET);
    for (kind, flags) in [("fit", &[][..]), ("estimate", &["--trace", "trace.csv"])] {
        let text =
            |format| sandbox.run(&[&[kind, "run", "--format", format], flags].concat()).exits(0).stdout;
        sandbox.run(&[&["plot", "run", "--kind", kind, "-o", "figure.svg"], flags].concat()).exits(0);
        for text in [text("table"), text("markdown"), text("json"), sandbox.read("figure.svg")] {
            let text = text.to_lowercase();
            assert!(text.contains("estimate") && text.contains("simulated"), "{text}");
        }
    }
}

#[test]
fn a_bad_row_is_refused_by_its_line() {
    let sandbox = measured();
    sandbox.write("trace.csv", "timestamp_seconds,input_tokens,output_tokens\n0,5,5\n1,many,5\n");
    sandbox.run(&["estimate", "run", "--trace", "trace.csv"]).exits(2).says("trace.csv:3");
}

#[test]
fn init_writes_a_study_of_the_traces_lengths_in_either_language() {
    let sandbox = Sandbox::new();
    write_trace(&sandbox, &BURST);
    let params = [(&[][..], "study.ncl"), (&["--dhall"], "study.dhall")].map(|(flags, file)| {
        sandbox.run(&[&["init", "--engine", "vllm", "--trace", "trace.csv"], flags].concat()).exits(0);
        let plan = sandbox.run(&["plan", file, "--json"]).exits(0).json();
        Vec::from_iter(plan["nodes"].as_array().unwrap().iter().map(|node| node["params"].clone()))
    });
    assert!(params[0] == params[1] && params[0].iter().any(|it| it["input_tokens"] == 1000), "{params:?}");
}
