//! Reports checked by other programs: SciPy, pandas, Chromium and LaTeX.

use std::path::Path;

use serde_json::json;

use crate::forge::{Forge, completed, sweep};
use crate::scenes::{awkward, five_hundred, report, serving, three};
use crate::support::{LLEM, REPOSITORY, Sandbox};

/// Runs one of the scripts in `real/` in the sandbox.
#[track_caller]
fn check(sandbox: &Sandbox, script: &str, args: &[&str]) {
    let script = format!("{REPOSITORY}/tests/report/real/{script}");
    sandbox.launch(sandbox.program("python3", &[&["-B", &script], args].concat())).wait().exits(0);
}

/// Noise by the param `n`, drift, an effect of devices and hosts, and a missing run.
fn noisy(noise: fn(f64) -> f64, until: bool) -> Sandbox {
    let experiments = sweep(json!({"n": [1, 2, 3, 4], "kind": ["x", "y"]}));
    let mut forge = Forge { devices: 4, hosts: 2, ..Forge::new(experiments, 6).on("Simulated GPU") };
    if until {
        forge.study["execution"] =
            json!({"cycles": 3, "until": {"metric": "energy_joules", "max_cycles": 6}});
    }
    let outcome = |run: &mut crate::forge::Planned| {
        let n = run.number("n") + if run.params["kind"] == "y" { 0.5 } else { 0.0 };
        let joules = run
            .noisy((10.0 + n) * (1.0 + 0.0003 * run.position as f64 + 0.004 * run.device as f64), noise(n));
        let metrics = json!({"energy_joules": joules, "net_joules": joules - 12.0, "start_celsius": run.noisy(40.0, 0.05),
            "wall_seconds": run.noisy(9.0 - n + n % 1.0 * 4.0, 0.01)});
        if run.position == 13 { crate::forge::failed("lost") } else { completed(metrics) }
    };
    let sandbox = forge.run(outcome);
    forge.write(&sandbox, "after", outcome);
    sandbox
}

#[test]
#[ignore = "needs SciPy: see .ci/real/report.sh"]
fn every_statistic_agrees_with_scipy() {
    check(&noisy(|_| 0.01, false), "against_scipy.py", &[LLEM, "energy_joules", "pooled"]);
    check(&noisy(|_| 0.01, false), "against_scipy.py", &[LLEM, "net_joules", "pooled"]);
    check(&noisy(|_| 0.01, true), "against_scipy.py", &[LLEM, "energy_joules", "pooled"]);
    check(
        &noisy(|n| if n < 3.0 { 0.001 } else { 0.2 }, false),
        "against_scipy.py",
        &[LLEM, "energy_joules", "welch"],
    );
}

#[test]
#[ignore = "needs pandas: see .ci/real/report.sh"]
fn pandas_reads_the_exports_as_they_are() {
    [serving(), awkward()].iter().for_each(|sandbox| check(sandbox, "with_pandas.py", &[LLEM]));
}

#[test]
#[ignore = "needs Chromium: see .ci/real/report.sh"]
fn pages_work_in_chromium() {
    let screenshots = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report-pages");
    std::fs::create_dir_all(&screenshots).unwrap();
    for (name, sandbox) in
        [("three", three()), ("serving", serving()), ("500", five_hundred()), ("awkward", awkward())]
    {
        let page = screenshots.join(format!("{name}.html"));
        report(&sandbox, &["--output", page.to_str().unwrap()]);
        check(&sandbox, "in_chromium.py", &[page.to_str().unwrap()]);
    }
}

#[test]
#[ignore = "needs LaTeX: see .ci/real/report.sh"]
fn the_latex_table_compiles() {
    for (sandbox, args) in
        [(serving(), &["--by", "model", "--where", "tpot_p95_seconds<=0.06"][..]), (awkward(), &[])]
    {
        report(&sandbox, &[args, &["--output", "table.tex"]].concat());
        sandbox.write("paper.tex", r"\documentclass{article}\begin{document}\input{table}\end{document}");
        let latex = sandbox.program("pdflatex", &["-halt-on-error", "-draftmode", "paper.tex"]);
        sandbox.launch(latex).wait().exits(0);
    }
}
