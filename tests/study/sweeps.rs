//! The library's designs, in both languages.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::{DHALL, NICKEL, names, plan, plan_in, plan_of};

#[track_caller]
fn nickel(experiments: &str) -> Value {
    plan("study.ncl", &format!("{NICKEL} {{ name = \"s\", experiments = {experiments} }} | llem.Study"))
}

#[track_caller]
fn dhall(lets: &str, experiments: &str) -> Value {
    let idle = r#"let idle = llem.point llem.Experiment::{ command = [ "true" ] }"#;
    plan(
        "study.dhall",
        &format!("{DHALL}\n{idle}\n{lets}\nin llem.Study::{{ name = \"s\", experiments = {experiments} }}"),
    )
}

#[track_caller]
fn swept(axes: &str) -> Value {
    nickel(&format!("llem.sweep ({axes}) (fun p => {{ command = [\"true\"] }})"))
}

#[test]
fn a_grid_varies_its_last_axis_fastest() {
    let grid = swept(r#"{ tool = ["gzip", "xz"], level = [1, 6] }"#);
    assert_eq!(
        names(&grid),
        ["level=1 tool=gzip", "level=1 tool=xz", "level=6 tool=gzip", "level=6 tool=xz"]
    );
    assert_eq!(swept(r#"llem.grid { tool = ["gzip", "xz"], level = [1, 6] }"#), grid);
    let tools = r#"let tools = \(level : Natural) -> llem.axis.texts "tool" [ "gzip", "xz" ] (\(tool : Text) -> idle)"#;
    assert_eq!(dhall(tools, r#"llem.sweep (llem.axis.naturals "level" [ 1, 6 ] tools)"#), grid);
}

#[test]
fn axes_move_together_and_combinations_are_excluded() {
    let points = r#"llem.cross [llem.zip { m = ["a", "b"], g = [1, 4] }, { n = [1, 2, 3] }]"#;
    let kept =
        swept(&format!("{points} |> llem.exclude [{{ m = \"a\", n = 3 }}, fun p => p.g == 4 && p.n <= 2]"));
    assert_eq!(names(&kept), ["g=1 m=a n=1", "g=1 m=a n=2", "g=4 m=b n=3"]);
    let lets = r#"let Row = { m : Text, g : Natural }
        let describe = \(row : Row) -> toMap { m = llem.Value.text row.m, g = llem.Value.natural row.g }
        let unwanted = \(row : Row) -> \(n : Natural) -> llem.equal row.g 4 == llem.at_most n 2
        let inside = \(row : Row) -> \(n : Natural) -> llem.exclude (unwanted row n) idle
        let each = \(row : Row) -> llem.axis.naturals "n" [ 1, 2, 3 ] (inside row)
        let rows = [ { m = "a", g = 1 }, { m = "b", g = 4 } ]"#;
    assert_eq!(dhall(lets, "llem.sweep (llem.axis.rows Row rows describe each)"), kept);
}

#[test]
fn every_kind_of_axis_gives_the_same_params_in_dhall() {
    let lets = r#"let bools = \(d : Double) -> llem.axis.bools "c" [ True ] (\(c : Bool) -> idle)
        let doubles = \(i : Integer) -> llem.axis.doubles "b" [ 0.1, llem.to_double 2 ] bools"#;
    let plan = dhall(lets, r#"llem.sweep (llem.axis.integers "a" [ -1, +1 ] doubles)"#);
    assert_eq!(plan, swept("{ a = [-1, 1], b = [0.1, 2], c = [true] }"));
}

fn word_lists(lists: &[&str]) -> Value {
    let commands = lists.iter().enumerate().map(|(index, list)| {
        let words: Vec<_> = ["echo"].into_iter().chain(list.split_whitespace()).collect();
        json!({"name": index.to_string(), "command": words})
    });
    plan_of(commands.collect())
}

#[test]
fn nickel_ranges_include_both_ends() {
    let (calls, expected): (Vec<_>, Vec<_>) = [
        ("range 100 350 100", "100 200 300"),
        ("range 0.1 0.3 0.1", "0.1 0.2 0.3"),
        ("range 3 1 (-1)", "3 2 1"),
        ("linear 0 1 5", "0 0.25 0.5 0.75 1"),
        ("linear 7 9 1", "7"),
        ("logarithmic 1 1000 4", "1 10 100 1000"),
        ("logarithmic 0.1 1 3", "0.1 0.316228 1"),
        ("geometric 3 2 4", "3 6 12 24"),
        ("powers_of_two 3 32", "4 8 16 32"),
    ]
    .into_iter()
    .unzip();
    let each = calls
        .iter()
        .enumerate()
        .map(|(n, call)| format!("{{ name = \"{n}\", command = [\"echo\"] @ llem.{call} }}"));
    assert_eq!(nickel(&format!("[{}]", each.collect::<Vec<_>>().join(", "))), word_lists(&expected));
}

#[test]
fn dhall_ranges_and_list_functions_keep_their_order() {
    let long = (7..=1500).map(|number| number.to_string()).collect::<Vec<_>>().join(" ");
    let (calls, expected): (Vec<_>, Vec<_>) = [
        ("range 100 350 100", "100 200 300"),
        ("range 0 4 1", "0 1 2 3 4"),
        ("range 5 5 9", "5"),
        ("range 6 5 1", ""),
        ("range 1 5 0", ""),
        ("range 7 1500 1", &long),
        ("geometric 3 2 4", "3 6 12 24"),
        ("powers_of_two 3 32", "4 8 16 32"),
        ("filter Natural Natural/even [ 1, 2, 3, 4 ]", "2 4"),
    ]
    .into_iter()
    .unzip();
    let echo = r#"let echo = \(name : Text) -> \(numbers : List Natural) ->
        llem.Experiment::{ name, command = [ "echo" ] # llem.map Natural Text Natural/show numbers }"#;
    let each = calls.iter().enumerate().map(|(n, call)| format!("echo \"{n}\" (llem.{call})"));
    assert_eq!(dhall(echo, &format!("[ {} ]", each.collect::<Vec<_>>().join(", "))), word_lists(&expected));
}

#[test]
fn shared_defaults_give_way_to_an_experiments_own_fields() {
    let expected = plan_of(json!([
        {"params": {"n": 1}, "command": ["true"], "env": {"A": "0", "B": "0"}},
        {"name": "single", "command": ["false"], "env": {"A": "0", "B": "1"}},
    ]));
    let own =
        r#"llem.sweep { n = [1] } (fun p => {}) @ [{ name = "single", command = ["false"], env.B = 1 }]"#;
    assert_eq!(
        nickel(&format!("llem.with_defaults {{ command = [\"true\"], env = {{ A = 0, B = 0 }} }} ({own})")),
        expected
    );
    let lets = r#"let Mine = llem.with_defaults llem.Experiment::{ command = [ "true" ], env = toMap { A = "0", B = "0" } }
        let single = Mine::{ name = "single", command = [ "false" ], env = toMap { A = "0", B = "1" } }
        let axes = llem.axis.naturals "n" [ 1 ] (\(n : Natural) -> llem.point Mine.default)"#;
    assert_eq!(dhall(lets, "llem.sweep axes # [ single ]"), expected);
}

#[test]
fn a_base_study_is_imported_and_changed() {
    let sandbox = Sandbox::new();
    let base = r#"{ name = "s", execution = { cycles = 1, order = 'sequential },
        experiments = llem.sweep { n = [1, 2] } (fun p => { command = ["true"] }) } | llem.Study"#;
    sandbox.write("base/base.ncl", format!("{NICKEL} {base}"));
    sandbox.write(
        "study.ncl",
        format!("{NICKEL} llem.override (import \"base/base.ncl\") {{ execution.cycles = 2 }}"),
    );
    let base = r#"let idle = \(n : Natural) -> llem.point llem.Experiment::{ command = [ "true" ] }
        in llem.Study::{ name = "s", execution = llem.Execution::{ order = llem.Order.sequential }
                       , experiments = llem.sweep (llem.axis.naturals "n" [ 1, 2 ] idle) }"#;
    sandbox.write("base/base.dhall", format!("{DHALL} {base}"));
    sandbox.write("study.dhall", "./base/base.dhall with execution.cycles = 2");
    let changed = plan_in(&sandbox, &["study.ncl"]);
    assert_eq!(names(&changed), ["n=1", "n=1", "n=2", "n=2"]);
    assert_eq!(plan_in(&sandbox, &["study.dhall"]), changed);
}

#[test]
fn nickel_imports_values_from_json_yaml_and_toml() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.json", "\u{feff}[1]\r\n")
        .write("b.yaml", "\u{feff}- x\r\n- y\r\n")
        .write("c.toml", "c = [0.5]\r\n");
    let axes = r#"{ a = import "a.json", b = import "b.yaml", c = (import "c.toml").c }"#;
    let make = r#"(fun p => { program | not_exported = "true", command = [program] })"#;
    sandbox
        .write("study.ncl", format!("{NICKEL} {{ name = \"s\", experiments = llem.sweep {axes} {make} }}"));
    assert_eq!(names(&plan_in(&sandbox, &[])), ["a=1 b=x c=0.5", "a=1 b=y c=0.5"]);
}

#[test]
fn a_json_study_can_be_the_base_of_a_nickel_one() {
    let sandbox = Sandbox::new();
    let base = json!({"name": "s", "execution": {"cycles": 2}, "experiments": [{"command": ["true"]}]});
    sandbox.write("base.json", base.to_string());
    sandbox.write(
        "study.ncl",
        format!("{NICKEL} (import \"base.json\") & {{ execution.seed = 1 }} | llem.Study"),
    );
    assert_eq!(names(&plan_in(&sandbox, &[])), ["true", "true"]);
}
