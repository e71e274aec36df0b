//! What a new user types, and where the message leads them.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::{DHALL, NICKEL, names, plan, refused};

#[test]
fn another_tools_name_leads_to_ours_in_both_languages() {
    let cases = [
        ("", "output_tokens", "did you mean `max_tokens`?"),
        ("", "system_prompt", "did you mean `system`?"),
        ("", "top_p", "extra_body = { top_p"),
        ("", "tokenizer", "tokenizer: unknown field\n"),
        ("dtype", "", "did you mean `args`?"),
    ];
    for (of_engine, of_workload, expected) in cases {
        let set = |name: &str| if name.is_empty() { String::new() } else { format!("{name} = 1,") };
        let (engine, workload) = (set(of_engine), set(of_workload));
        let nickel = format!(
            "engine = {{ {engine} kind = 'vllm, model = \"m\" }}, workload = {{ {workload} seed = 1 }}"
        );
        refused("study.ncl", &format!("{{ name = \"s\", experiments = [{{ {nickel} }}] }}")).says(expected);
        let dhall = format!(
            "{DHALL} let engine = Some llem.Engine::{{ {engine} kind = llem.EngineKind.vllm, model = Some \"m\" }}
             let workload = Some llem.Workload::{{ {workload} seed = 1 }}
             in llem.Study::{{ name = \"s\", experiments = [ llem.Experiment::{{ engine, workload }} ] }}"
        );
        refused("study.dhall", &dhall).says(expected);
    }
}

#[test]
fn a_colon_and_a_call_with_commas_are_named_in_both_languages() {
    let cases = [
        ("{ name: \"x\" }", "name = …"),
        ("{ name = \"a: b\",\n  execution = { cycles: 3 } }", "cycles = …"),
        ("{\n  experiments: [\n 1 ]\n}", "experiments = …"),
        ("{ \"name\": \"x\" }", "name = …"),
        ("{ a = llem.range(1, 8, 1) }", "no brackets or commas: write llem.range A B"),
        ("{ a = llem.sweep({ b = [1, 2] }, f) }", "no brackets or commas: write llem.sweep A B"),
    ];
    for (study, expected) in cases {
        refused("study.ncl", &format!("{NICKEL}\n{study}")).says(expected);
        refused("study.dhall", &format!("{DHALL} in\n{study}")).says(expected);
    }
}

#[test]
fn a_fraction_for_a_whole_number_is_told_how_to_round() {
    let study = |clocks: &str| {
        format!(
            "{NICKEL} {{ name = \"s\", experiments = llem.sweep {{ clock = {clocks} }} \
             (fun p => {{ command = [\"true\"], gpu.clock_mhz = p.clock }}) }}"
        )
    };
    refused("study.ncl", &study("llem.linear 210 1410 30")).says("llem.round (llem.linear 210 1410 30)");
    let rounded = plan("study.ncl", &study("llem.round (llem.linear 210 1410 30)"));
    assert_eq!(names(&rounded)[..3], ["clock=210", "clock=251", "clock=293"]);
}

#[test]
fn dhall_is_told_of_its_completion_and_its_unions() {
    let cases = [
        ("execution = { cycles = 3 }", "", "write llem.Execution::{ … }"),
        ("execution = llem.Execution { cycles = 3 }", "", "write llem.Execution::{ … }"),
        ("setup = [ { name = \"a\", command = [ \"a\" ] } ]", "", "write llem.Step::{ … }"),
        ("", ", workload = Some llem.Workload { seed = 1 }", "write llem.Workload::{ … }"),
        ("", ", workload = Some { seed = 1 }", "write llem.Workload::{ … }"),
        ("", ", engine = Some llem.Engine::{ kind = \"vllm\", model = Some \"m\" }", "llem.EngineKind.NAME"),
        ("", ", engine = Some llem.Engine::{ kind = llem.EngineKind.tgi }", "sglang"),
    ];
    for (of_study, of_experiment, expected) in cases {
        let of_study = if of_study.is_empty() { "metrics = [] : List llem.Metric.Type" } else { of_study };
        let main = if of_experiment.contains("engine") { "name = \"e\"" } else { "engine" };
        let study = format!(
            "{DHALL} let engine = Some llem.Engine::{{ kind = llem.EngineKind.vllm, model = Some \"m\" }}
             in llem.Study::{{ name = \"s\", {of_study}
             , experiments = [ llem.Experiment::{{ {main}{of_experiment} }} ] }}"
        );
        let output = refused("study.dhall", &study).says(expected);
        assert!(!output.stderr.contains("mistakes"), "{}", output.stderr);
    }
}

fn warnings(sandbox: &Sandbox, experiments: Value) -> Vec<String> {
    sandbox.write(
        "s.json",
        json!({"name": "s", "execution": {"config_gap_seconds": 1}, "experiments": experiments}).to_string(),
    );
    let plan = crate::plan_in(sandbox, &["s.json"]);
    let warnings =
        plan["warnings"].as_array().unwrap().iter().filter(|each| each["code"] != "program_not_found");
    warnings.map(|warning| warning["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn plan_warns_of_a_flag_joined_to_its_value() {
    let with = |args: Value| {
        warnings(&Sandbox::new(), json!([{"engine": {"kind": "vllm", "model": "m", "args": args}}]))
    };
    assert!(with(json!(["--dtype float16"]))[0].ends_with(r#"write "--dtype", "float16""#));
    assert_eq!(with(json!(["--template=a b", "--stop", "- x"])), [""; 0]);
}

#[test]
fn plan_warns_of_a_param_that_changes_nothing_and_of_no_other() {
    let sandbox = Sandbox::new();
    let sweep = |word: fn(u32, u32) -> String| {
        let points = [(1, 1), (1, 2), (2, 1), (2, 2)];
        warnings(
            &sandbox,
            points.map(|(a, b)| json!({"params": {"a": a, "b": b}, "command": ["sh", word(a, b)]})).into(),
        )
    };
    let [warning] = &sweep(|a, _| format!("{a}.sh"))[..] else { panic!() };
    assert!(warning.starts_with("the param `b` changes nothing that runs"), "{warning}");
    assert_eq!(sweep(|a, b| format!("{}.sh", if a == 1 { 0 } else { b })), [""; 0]);
    sandbox.write("1.sh", "echo $LLEM_PARAMS");
    assert_eq!(sweep(|a, _| format!("{a}.sh")), [""; 0]);
}

#[test]
fn plan_warns_of_a_number_and_a_string_that_look_alike() {
    let experiments =
        json!([{"params": {"v": 1}, "command": ["a"]}, {"params": {"v": "1"}, "command": ["b"]}]);
    assert!(warnings(&Sandbox::new(), experiments)[0].contains("is both 1 and the string \"1\""));
}
