//! CSV, JSON, Markdown and LaTeX, and the files they go to.

use serde_json::json;

use crate::forge::{Forge, named, took};
use crate::scenes::{AWKWARD, assert_says, awkward, csv, each, json, report, serving, three};

#[test]
fn csv_has_a_row_for_each_experiment_or_each_run() {
    let sandbox = serving();
    let experiments = csv(&sandbox, &[]);
    assert_eq!(experiments.len(), 12);
    let last = ["model", "concurrency", "energy_joules_n", "failed", "energy_scope", "simulated"]
        .map(|column| &experiments[11][column]);
    assert_eq!(last, ["large", "32", "2", "1", "gpu", "true"]);
    assert!(
        report(&sandbox, &["--format", "csv", "--runs"])
            .starts_with("id,name,cycle,status,concurrency,model,accuracy,")
    );
    let runs = csv(&sandbox, &["--runs"]);
    assert_eq!(runs.len(), 36);
    let failed =
        ["cycle", "status", "energy_joules", "host", "device", "error"].map(|column| &runs[34][column]);
    assert_eq!(failed, ["2", "failed", "", "node0", "GPU-0", "the engine ran out of memory"]);
}

#[test]
fn csv_and_json_keep_every_digit() {
    let value = 0.123_456_789_012_345_68;
    let sandbox = Forge::new(named(&["a"]), 2).run(|_| took(value));
    assert_eq!(csv(&sandbox, &[])[0]["wall_seconds_mean"].parse(), Ok(value));
    assert_eq!(csv(&sandbox, &["--runs"])[1]["wall_seconds"].parse(), Ok(value));
    assert_eq!(each(&json(&sandbox, &["--runs"]), "/runs/1/metrics/wall_seconds"), json!([value]));
}

#[test]
fn no_cell_is_a_formula_and_no_column_hides_another() {
    let sandbox = awkward();
    for row in csv(&sandbox, &[]).iter().chain(&csv(&sandbox, &["--runs"])) {
        for cell in row.keys().chain(row.values()) {
            assert!(!cell.starts_with(['=', '+', '-', '@']) || cell.parse::<f64>().is_ok(), "{cell}");
        }
    }
    let run = &csv(&sandbox, &["--runs"])[9];
    assert_eq!([&run["name"], &run["status"], &run["param.status"]], [AWKWARD[3], "completed", "3"]);
    assert_eq!(each(&json(&sandbox, &[]), "/name"), json!(AWKWARD));
}

#[test]
fn markdown_and_latex_rows_keep_their_cells() {
    let sandbox = awkward();
    for (format, separator, is_row, count) in [("markdown", "|", "| n |", 7), ("latex", "&", "& n &", 6)] {
        let text = report(&sandbox, &["--format", format]);
        let cells = |line: &str| {
            line.replace(r"\\", "").replace(&format!(r"\{separator}"), "").matches(separator).count()
        };
        let first_table =
            text.lines().skip_while(|line| !line.contains(is_row)).take_while(|line| !line.is_empty());
        let rows: Vec<usize> = first_table.map(cells).filter(|cells| *cells > 0).collect();
        assert!(rows.len() == count && rows.iter().all(|cells| *cells == rows[0]), "{rows:?} in:\n{text}");
        assert!(!text.contains("<script") && !text.contains(" \\input{"), "{text}");
    }
}

#[test]
fn every_format_says_the_scope_and_that_the_device_was_simulated() {
    let sandbox = serving();
    for format in ["table", "json", "markdown", "latex", "html"] {
        assert_says(&report(&sandbox, &["--format", format]), "Energy scope: gpu. From a simulated device");
    }
    assert!(!report(&three(), &["--format", "html"]).contains("simulated"));
}

#[test]
fn the_output_files_extension_chooses_the_format() {
    let sandbox = three();
    for (file, start) in [
        ("r.html", "<!DOCTYPE"),
        ("r.CSV", "name,"),
        ("r.md", "## "),
        ("r.tex", "\\begin"),
        ("r.txt", "made-up"),
    ] {
        assert_eq!(report(&sandbox, &["--output", file]), "");
        assert!(sandbox.read(file).starts_with(start), "{file}");
    }
}

#[test]
fn a_report_never_replaces_the_record() {
    let sandbox = three();
    sandbox.write("run/study-files/study.json", "{}");
    for file in ["run/run.json", "run/journal/../journal/000001-main.log", "run/study-files/study.json"] {
        sandbox.run(&["report", "run", "--output", file]).exits(2).says("part of a run's record");
    }
    sandbox
        .run(&["report", "run", "--output", "nowhere/r.html"])
        .exits(2)
        .says("cannot write nowhere/r.html");
    sandbox.run(&["report", "run", "--output", "/dev/full"]).exits(1).says("No space left");
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let sandbox = serving();
    for format in ["table", "csv", "json", "html"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = sandbox
            .command(&["report", "run", "--runs", "--format", format])
            .stdout(writer)
            .output()
            .unwrap();
        assert!(ended.status.success(), "{format}: {ended:?}");
    }
}

#[test]
fn a_table_is_never_written_under_the_name_of_another_format() {
    let sandbox = three();
    for (file, advice) in [("r.pdf", ".html"), ("r.PNG", ".html"), ("r.xlsx", ".csv")] {
        sandbox.run(&["report", "run", "--output", file]).exits(2).says(advice);
        assert!(!sandbox.path(file).exists());
    }
    sandbox.run(&["report", "run", "--output", "r.txt"]).exits(0);
}
