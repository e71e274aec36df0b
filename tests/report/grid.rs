//! A made-up study of GPU clocks and streams, at any size, for the tests of figures.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::forge::{Forge, Planned, completed, failed, sweep};
use crate::support::Sandbox;

pub const KINDS: [&str; 7] = ["intervals", "lines", "heatmap", "pareto", "power", "latency", "search"];
pub const LIMIT: [&str; 2] = ["--where", "tpot_p95_seconds<=0.03"];

/// Only `clock=1200 streams=8` and `clock=1200 streams=32` meet `LIMIT`, and the second wins.
pub fn four() -> Sandbox {
    let sandbox = Sandbox::new();
    write(&sandbox, "run", "Simulated A", json!({"clock": [540, 1200], "streams": [8, 32]}));
    sandbox
}

/// Nothing ran at a clock of 600, and everything failed at 1410 with 128 streams.
pub fn hundred_and_twenty() -> Sandbox {
    let sandbox = Sandbox::new();
    let clocks = Vec::from_iter((540..=1410).step_by(30));
    write(&sandbox, "run", "Simulated A", json!({"clock": clocks, "streams": [8, 32, 64, 128]}));
    sandbox
}

/// Any GPU but `Simulated A` is slower and draws less.
pub fn write(sandbox: &Sandbox, dir: &str, gpu: &'static str, axes: Value) {
    let mut experiments = sweep(axes);
    for experiment in &mut experiments {
        experiment.as_object_mut().unwrap().remove("command");
        experiment["engine"] = json!({"kind": "vllm", "model": "small"});
        experiment["workload"] = json!({"requests": 20, "concurrency": experiment["params"]["streams"]});
    }
    let size = if gpu == "Simulated A" { 1.0 } else { 0.8 };
    Forge::new(experiments, 3).on(gpu).write(sandbox, dir, |run| {
        match ["clock", "streams"].map(|param| run.params[param].as_u64()) {
            [None | Some(600), _] => Value::Null,
            [Some(1410), Some(128)] => failed("the engine ran out of memory"),
            _ => served(run, size),
        }
    });
}

fn served(run: &mut Planned, size: f64) -> Value {
    let (clock, streams) = (run.number("clock") / 1000.0, run.number("streams"));
    let tpot = run.noisy((0.016 + 0.000_17 * streams) / clock / size, 0.02);
    let watts = run.noisy((110.0 + 90.0 * clock.powi(3) + 0.3 * streams) * size * size, 0.01);
    let mut series = String::from("seconds,watts,celsius\n");
    for second in 0..=30 {
        let drawn = run.noisy(if second < 6 { 80.0 } else { watts }, 0.02);
        writeln!(series, "{second},{drawn:.1},{:.1}", 40.0 + f64::from(second) * watts / 300.0).unwrap();
    }
    run.leave("series.csv", &series);
    run.leave("phases.csv", "name,begin_seconds,end_seconds\nstartup,0,6\nmeasure,6,30\n");
    let mut requests = String::from("ttft_seconds,tpot_seconds,latency_seconds,error\n");
    for _ in 0..20 {
        let (first, each) = (run.noisy(4.0 * tpot, 0.2), run.noisy(tpot, 0.05));
        writeln!(requests, "{first},{each},{},", first + 127.0 * each).unwrap();
    }
    run.leave("requests.csv", &requests);
    completed(json!({
        "wall_seconds": 30, "energy_joules": watts * 24.0, "net_joules": (watts - 60.0) * 24.0,
        "joules_per_output_token": watts * tpot / streams, "output_tokens_per_second": streams / tpot,
        "ttft_p50_seconds": 4.0 * tpot, "tpot_p50_seconds": tpot, "tpot_p95_seconds": 1.08 * tpot,
        "latency_p95_seconds": 140.0 * tpot,
    }))
}
