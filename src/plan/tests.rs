use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::record::{NodeStatus, Purpose};
use crate::study::{Execution, KeepEngine, Order};

const ORDERS: [Order; 5] =
    [Order::Interleave, Order::Sequential, Order::Reverse, Order::Shuffle, Order::LatinSquare];

fn study(count: usize, cycles: u32, order: Order) -> Study {
    let experiment = |index| Experiment {
        name: char::from(b'A' + index as u8).into(),
        command: vec!["true".into()],
        ..Experiment::default()
    };
    Study {
        name: "test".into(),
        experiments: (0..count).map(experiment).collect(),
        execution: Execution {
            cycles,
            order,
            config_gap_seconds: 1.0,
            cycle_gap_seconds: 2.0,
            ..Execution::default()
        },
        ..Study::default()
    }
}

fn step(name: &str, needs: &[&str]) -> Step {
    serde_json::from_value(json!({"name": name, "command": ["true"], "needs": needs})).unwrap()
}

/// Names in order, with `.` for a config gap and `|` for a cycle gap.
fn picture(study: &Study) -> String {
    let plan = Plan::preview(study, &Placement::default());
    let sign = |node: &Node| match node.kind {
        NodeKind::Gap { kind: GapKind::Config, .. } => ".",
        NodeKind::Gap { kind: GapKind::Cycle, .. } => "|",
        _ => node.describe(study).name.unwrap(),
    };
    plan.nodes().map(|(_, node)| sign(node)).collect()
}

fn on_lanes(study: &Study, lanes: usize) -> Plan {
    let single = Plan::preview(study, &Placement::default());
    let runs: Vec<Planned> = single.nodes().filter_map(|(_, node)| node.planned()).collect();
    let mut placement = Placement::default();
    placement.place(single.shares(&runs, lanes, &[]));
    Plan::preview(study, &placement)
}

#[test]
fn an_unfinished_probe_leaves_a_lane_that_is_gone() {
    let mut study = study(1, 1, Order::Interleave);
    study.execution.search = serde_json::from_value(json!({})).unwrap();
    let id = format!("{}-p1", experiment_stem(&study.experiments[0]));
    let choice = Some(Choice { purpose: Some(Purpose::Probe), ..Choice::default() });
    let probe =
        Known { id: &id, status: NodeStatus::Interrupted, is_begun: true, has_had_result: false, choice };
    let mut placement = Placement::default();
    placement.set(id.clone(), 3);
    let plan = Plan::new(&study, &placement, [probe].into_iter());
    let left: Vec<Planned> = plan.nodes().filter_map(|(_, node)| node.planned()).collect();
    placement.place(plan.shares(&left, 1, &[]));
    assert_eq!(placement.lane_of(&id), 0);
}

fn advised(study: &Study) -> String {
    advice(study).into_iter().map(|warning| warning.message + "\n").collect()
}

#[test]
fn heat_up_stands_in_for_gaps_only_with_an_engine() {
    let mut commands = study(2, 1, Order::Interleave);
    commands.execution = Execution { heat_up: Some(Default::default()), ..Execution::default() };
    let said = advised(&commands);
    assert!(said.contains("no gaps") && !said.contains("heat_up"), "{said}");
    let engines =
        Study { execution: commands.execution, ..kept("xy", 1, Order::Interleave, KeepEngine::Run) };
    assert!(!advised(&engines).contains("no gaps"));
}

#[test]
fn a_misspelt_second_metric_is_warned_of() {
    let mut study = study(1, 1, Order::Interleave);
    study.question.against = Some("wall_second".into());
    assert!(advised(&study).contains("did you mean `wall_seconds`?"));
}

#[test]
fn advice_repeats_no_secret() {
    let mut study = study(1, 1, Order::Interleave);
    study.experiments[0].command.push("--api-key S3cr3t".into());
    let said = advised(&study);
    assert!(said.contains("one word") && !said.contains("S3cr3t"), "{said}");
}

#[test]
fn orders_and_their_gaps() {
    assert_eq!(picture(&study(3, 2, Order::Interleave)), "A.B.C.|A.B.C");
    assert_eq!(picture(&study(3, 2, Order::Sequential)), "A.A.|B.B.|C.C");
    assert_eq!(picture(&study(3, 3, Order::Reverse)), "A.B.C.|C.B.A.|A.B.C");
    assert_eq!(picture(&study(4, 2, Order::LatinSquare)), "A.B.D.C.|B.C.A.D");
}

/// Experiments with the same letter of `servers` have the same engine.
fn kept(servers: &str, cycles: u32, order: Order, keep_engine: KeepEngine) -> Study {
    let mut study = study(servers.len(), cycles, order);
    for (experiment, model) in study.experiments.iter_mut().zip(servers.chars()) {
        experiment.engine = serde_json::from_value(json!({"kind": "vllm", "model": model})).unwrap();
    }
    study.execution.keep_engine = keep_engine;
    study
}

#[test]
fn a_servers_runs_stand_together() {
    let expected = [
        (Order::Interleave, KeepEngine::Run, "ABCD|ABCD", 8),
        (Order::Interleave, KeepEngine::Cycle, "ACBD|ACBD", 4),
        (Order::Reverse, KeepEngine::Cycle, "ACBD|DBCA", 4),
        (Order::Sequential, KeepEngine::Cycle, "AC|AC|BD|BD", 4),
        (Order::Reverse, KeepEngine::Study, "AC|CA|BD|DB", 2),
        (Order::Sequential, KeepEngine::Study, "AA|CC|BB|DD", 2),
    ];
    for (order, keep, runs, starts) in expected {
        let study = kept("xyxy", 2, order, keep);
        let found = on_lanes(&study, 1).engine_starts(&study, |_| true).len();
        assert_eq!((picture(&study).replace('.', "").as_str(), found), (runs, starts), "{order:?} {keep:?}");
    }
}

#[test]
fn a_shuffle_never_changes() {
    let mut study = study(6, 2, Order::Shuffle);
    assert_eq!(picture(&study).replace('.', ""), "FACEBD|BACEDF");
    study.execution.seed = Some(7);
    assert_eq!(picture(&study).replace('.', ""), "DECFAB|CFEDAB");
}

#[test]
fn steps_follow_what_they_need_and_no_gap_precedes_finish() {
    let mut study = study(2, 1, Order::Interleave);
    study.setup = vec![step("x", &["z"]), step("y", &[]), step("z", &[])];
    study.finish = vec![step("f", &["x"])];
    assert_eq!(picture(&study), "zxy.A.Bf");
}

#[test]
fn gaps_of_no_length_make_no_node_without_a_cool_down() {
    let mut study = study(2, 2, Order::Interleave);
    (study.execution.config_gap_seconds, study.execution.cycle_gap_seconds) = (0.0, 0.0);
    assert_eq!(picture(&study), "ABAB");
    study.execution.cool_down = Some(Default::default());
    assert_eq!(picture(&study), "A.B.|A.B");
}

#[test]
fn ids_never_change_and_ignore_limits() {
    let stem = |value| id::experiment_stem(&serde_json::from_value(value).unwrap());
    let plain = json!({"name": "Zip", "params": {"level": 6}, "command": ["gzip", "-6"]});
    let limited = json!({"name": "Zip", "params": {"level": 6}, "command": ["gzip", "-6"], "retries": 2});
    assert_eq!(stem(plain), "zip-level-6-04afae024f87");
    assert_eq!(stem(limited), "zip-level-6-04afae024f87");
    let engine = json!({"name": "e", "engine": {"kind": "vllm", "model": "m", "ready_timeout_seconds": 9},
                        "workload": {"rate": 2.0}, "gpu": {"power_limit_watts": 200.0}});
    assert_eq!(stem(engine), "e-cbffeb11c821");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_run_appears_once_in_a_forward_graph(count in 1..9usize, cycles in 1..7u32, order in 0..5usize, lanes in 1..6usize) {
        let study = study(count, cycles, ORDERS[order]);
        let plan = on_lanes(&study, lanes);
        let ids: HashSet<&str> = plan.nodes().map(|(_, node)| node.id.as_str()).collect();
        prop_assert_eq!(ids.len(), plan.node_count());
        prop_assert_eq!(on_lanes(&study, 1).node_count() as u64, study.planned_nodes());
        prop_assert_eq!(plan.nodes().filter(|(_, node)| node.is_experiment()).count(), count * cycles as usize);
        prop_assert!(plan.edges().all(|(from, to, _)| from < to && plan[from].lane == plan[to].lane));
        // No two runs touch, and no lane ends in a gap.
        prop_assert!(plan.edges().all(|(from, to, _)| plan[from].is_gap() || plan[to].is_gap()));
        prop_assert!(plan.nodes().all(|(index, node)| !node.is_gap() || plan.successors(index).next().is_some()));
    }

    #[test]
    fn a_latin_square_balances_neighbours(count in 2..10usize) {
        let cycles = order::williams_period(count);
        let plan = on_lanes(&study(count, cycles as u32, Order::LatinSquare), 1);
        let slots: Vec<Planned> = plan.nodes().filter_map(|(_, node)| node.planned()).collect();
        let mut follows = HashMap::new();
        for pair in slots.windows(2).filter(|pair| pair[0].cycle == pair[1].cycle) {
            *follows.entry((pair[0].experiment, pair[1].experiment)).or_insert(0) += 1;
        }
        prop_assert_eq!(follows.len(), count * (count - 1));
        prop_assert!(follows.values().all(|&times| times == cycles / count));
    }

    #[test]
    fn lanes_need_few_starts_and_still_rotate(each in 2..7usize, cycles in 2..5u32, order in 0..5usize, lanes in 2..5usize) {
        let study = kept(&"xy".repeat(each), cycles, ORDERS[order], KeepEngine::Cycle);
        let plan = on_lanes(&study, lanes);
        prop_assert!(plan.engine_starts(&study, |_| true).len() < 2 * cycles as usize + lanes);
        let visits: HashSet<_> = plan.nodes().filter_map(|(_, node)| Some((node.planned()?.experiment, node.lane))).collect();
        prop_assert_eq!(visits.len(), 2 * each * lanes.min(cycles as usize));
    }

    #[test]
    fn lanes_are_even_and_cycles_rotate(count in 1..13usize, cycles in 1..9u32, order in 0..5usize, lanes in 1..7usize) {
        let plan = on_lanes(&study(count, cycles, ORDERS[order]), lanes);
        let mut visits = vec![vec![0usize; lanes]; count];
        for (_, node) in plan.nodes() {
            if let NodeKind::Experiment { index, .. } = node.kind {
                visits[index][node.lane] += 1;
            }
        }
        let spread = |counts: &[usize]| counts.iter().max().unwrap() - counts.iter().min().unwrap();
        let loads: Vec<usize> = (0..lanes).map(|lane| visits.iter().map(|row| row[lane]).sum()).collect();
        prop_assert!(spread(&loads) <= 1, "{loads:?}");
        prop_assert!(visits.iter().all(|row| spread(row) <= 1), "{visits:?}");
    }
}
