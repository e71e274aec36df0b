//! Golden scenarios on a fake clock. Every attempt takes 10 s.

use serde_json::{Value, json};

use super::*;
use crate::plan::{Placement, Planned};
use crate::record::Failure;

#[derive(Default)]
struct Scenario {
    /// Labels, once per attempt that is to fail.
    failing: Vec<&'static str>,
    failure: Option<Failure>,
    /// Labels of nodes that an earlier session completed.
    completed: Vec<&'static str>,
    events: Vec<(f64, Event)>,
    idle_seconds: f64,
    lanes: usize,
    role: Option<Role>,
}

fn study(names: &str, execution: Value) -> Study {
    let experiments: Vec<Value> = names.chars().map(|name| json!({"name": name, "command": ["x"]})).collect();
    serde_json::from_value(json!({"name": "s", "experiments": experiments, "execution": execution})).unwrap()
}

fn with_steps(mut study: Study) -> Study {
    let step = |name| serde_json::from_value(json!({"name": name, "command": ["x"]})).unwrap();
    (study.setup, study.finish) = (vec![step("s")], vec![step("f")]);
    study
}

fn label(study: &Study, node: &Node) -> String {
    let name =
        node.experiment(study).map(|experiment| &experiment.name).or(node.step(study).map(|step| &step.name));
    format!(
        "{}{}",
        name.map_or("gap", String::as_str),
        node.cycle().map(|cycle| cycle.to_string()).unwrap_or_default()
    )
}

impl Scenario {
    fn play(mut self, study: &Study) -> String {
        let single = Plan::preview(study, &Placement::default());
        let runs: Vec<Planned> = single.nodes().filter_map(|(_, node)| node.planned()).collect();
        let mut placement = Placement::default();
        placement.place(single.shares(&runs, self.lanes, &[]));
        let plan = Arc::new(Plan::preview(study, &placement));
        let results = NodeResults::new(&Arc::new(study.clone()), &plan, |node| {
            let done = self.completed.contains(&label(study, &plan[node]).as_str());
            NodeResult {
                status: if done { NodeStatus::Completed } else { NodeStatus::Pending },
                ..NodeResult::default()
            }
        });
        let lanes = if self.role.is_some() { 1 } else { self.lanes };
        let terms = Terms {
            role: self.role.unwrap_or(Role::Whole),
            lanes,
            skip_gaps: false,
            has_more_to_choose: false,
            spent_seconds: 0.0,
            idle_seconds: self.idle_seconds,
        };
        let mut scheduler = Scheduler::new(results, terms, 0.0);
        let mut log = Vec::new();
        let mut next = (0.0, Event::Tick);
        loop {
            let now = next.0;
            for action in scheduler.step(now, next.1) {
                log.extend(
                    self.perform(study, &plan, &scheduler, now, action).map(|line| format!("{now} {line}")),
                );
            }
            if scheduler.is_done() {
                log.push(format!("{now} {}", scheduler.stop().map_or("end".into(), Stop::reason)));
                return log.join(", ");
            }
            self.events.sort_by(|a, b| a.0.total_cmp(&b.0));
            next = match scheduler.next_deadline() {
                Some(at) if self.events.first().is_none_or(|(first, _)| at < *first) => (at, Event::Tick),
                _ => self.events.remove(0),
            };
        }
    }

    fn perform(
        &mut self,
        study: &Study,
        plan: &Plan,
        scheduler: &Scheduler,
        now: f64,
        action: Action,
    ) -> Option<String> {
        match action {
            Action::Launch(Launch { lane, node, still_hot }) => {
                let name = label(study, &plan[node]);
                let fails = self
                    .failing
                    .iter()
                    .position(|failing| *failing == name)
                    .map(|at| self.failing.remove(at));
                let mut result = scheduler.results.get(node);
                result.status = match fails {
                    None => NodeStatus::Completed,
                    Some(_) if scheduler.retries_after(node, Some(Failure::ExitCode)) => NodeStatus::Pending,
                    Some(_) => NodeStatus::Failed,
                };
                result.failures += u32::from(result.status == NodeStatus::Pending);
                result.failure = fails.and(self.failure);
                // A is steady, and any other is noisy.
                let noise =
                    if name.starts_with('A') { 0.0 } else { plan[node].cycle().map_or(0.0, f64::from) };
                result.value = Some(1.0 + noise).filter(|_| fails.is_none());
                self.events.push((now + 10.0, Event::Ended { lane, result }));
                let place = if self.lanes > 1 { format!("@{}", plan[node].lane) } else { String::new() };
                Some(format!("{name}{place}{}", if still_hot { " hot" } else { "" }))
            }
            Action::MeasureBaseline { lane } => {
                self.events.push((now, Event::Done { lane }));
                None
            }
            Action::ReleaseServer { lane } => {
                self.events.push((now + 1.0, Event::Done { lane }));
                Some("release".into())
            }
            Action::Choose { lane } => {
                self.events.push((now, Event::Chosen { lane, has_chosen: false }));
                None
            }
            Action::FailUnstarted { node, .. } => Some(format!("fail {}", label(study, &plan[node]))),
            Action::Cut { lane, urgency } => {
                self.events.retain(
                    |(_, event)| !matches!(event, Event::Ended { lane: other, .. } if *other == lane),
                );
                let result = NodeResult { status: NodeStatus::Interrupted, ..NodeResult::default() };
                self.events.push((
                    now + if urgency == Urgency::Graceful { 2.0 } else { 0.0 },
                    Event::Ended { lane, result },
                ));
                Some(format!("cut {urgency:?}"))
            }
            Action::BeginWait { wait, .. } => {
                Some(if wait.node.is_some() { format!("{:?}", wait.kind) } else { "Rest".into() })
            }
            Action::EndWait { how, .. } => (how != WaitEnd::Done).then(|| format!("{how:?}")),
            Action::Skip { node, .. } => {
                (!plan[node].is_gap()).then(|| format!("skip {}", label(study, &plan[node])))
            }
            Action::Retire { lane, .. } => Some(format!("retire {lane}")),
        }
    }
}

fn gaps() -> Value {
    json!({"cycles": 2, "config_gap_seconds": 5, "cycle_gap_seconds": 20})
}

const CTRL_C: Event = Event::Stop(Stop::Signal(2));

#[test]
fn gaps_stand_between_runs_and_none_follows_the_last() {
    let expected = "0 s, 10 Config, 15 A1, 25 Config, 30 B1, 40 Config, 45 Cycle, 65 A2, 75 Config, 80 B2, 90 f, 100 end";
    assert_eq!(Scenario::default().play(&with_steps(study("AB", gaps()))), expected);
}

#[test]
fn enter_skips_one_gap_and_nothing_else() {
    let scenario =
        Scenario { events: vec![(5.0, Event::Enter), (11.0, Event::Enter)], ..Scenario::default() };
    assert_eq!(scenario.play(&study("A", gaps())), "0 A1, 10 Config, 11 Enter, 11 Cycle, 31 A2, 41 end");
}

#[test]
fn ctrl_c_ends_a_gap_at_once_and_escalates_in_an_attempt() {
    let play = |events| Scenario { events, ..Scenario::default() }.play(&study("A", gaps()));
    assert_eq!(play(vec![(12.0, CTRL_C)]), "0 A1, 10 Config, 12 Interrupted, 12 User interrupted (Ctrl+C)");
    assert_eq!(
        play(vec![(3.0, CTRL_C), (4.0, Event::Force)]),
        "0 A1, 3 cut Graceful, 4 cut Immediate, 4 User interrupted (Ctrl+C)"
    );
}

#[test]
fn stopping_after_the_current_attempt_can_still_be_escalated() {
    let after = || (3.0, Event::Stop(Stop::AfterCurrent));
    let play = |events| Scenario { events, ..Scenario::default() }.play(&study("A", gaps()));
    assert_eq!(play(vec![after()]), "0 A1, 10 Stopped by `llem stop --after-current`");
    assert_eq!(play(vec![after(), (4.0, CTRL_C)]), "0 A1, 4 cut Graceful, 6 User interrupted (Ctrl+C)");
}

#[test]
fn a_resume_waits_the_gaps_again_less_the_idle_time() {
    let play = |idle_seconds| {
        Scenario { completed: vec!["A1"], idle_seconds, ..Scenario::default() }.play(&study("A", gaps()))
    };
    assert_eq!(play(0.0), "0 Config, 5 Cycle, 25 A2, 35 end");
    assert_eq!(play(8.0), "0 Config, 0 Cycle, 17 A2, 27 end");
    assert_eq!(play(99.0), "0 Config, 0 Cycle, 0 A2, 10 end");
}

#[test]
fn a_failed_step_skips_what_needs_it_and_keeps_the_cycle_gap() {
    let mut study = with_steps(study("AB", gaps()));
    study.experiments[0].needs = vec!["s".into()];
    let expected = "0 s, 10 skip A1, 10 Config, 15 B1, 25 skip A2, 25 Config, 30 Cycle, 50 B2, 60 f, 70 end";
    assert_eq!(Scenario { failing: vec!["s"], ..Scenario::default() }.play(&study), expected);
}

#[test]
fn a_gap_precedes_each_retry() {
    let study = study("AB", json!({"retries": 1, "config_gap_seconds": 5}));
    let scenario = Scenario { failing: vec!["A1", "A1"], ..Scenario::default() };
    assert_eq!(scenario.play(&study), "0 A1, 10 Rest, 15 A1, 25 Config, 30 B1, 40 end");
}

#[test]
fn failure_policies() {
    let play = |execution| {
        Scenario { failing: vec!["A1", "B1"], ..Scenario::default() }.play(&study("ABC", execution))
    };
    let skipping = play(json!({"cycles": 2, "on_failure": "skip_experiment"}));
    assert_eq!(skipping, "0 A1, 10 B1, 20 C1, 30 skip A2, 30 skip B2, 30 C2, 40 end");
    assert_eq!(play(json!({"on_failure": "stop"})), "0 A1, 10 A failed, and on_failure is stop");
    let limited = play(json!({"max_consecutive_failures": 2}));
    assert_eq!(limited, "0 A1, 10 B1, 20 2 failed in a row (max_consecutive_failures)");
}

#[test]
fn max_seconds_cuts_the_attempt_in_flight() {
    let log = Scenario::default().play(&study("ABC", json!({"max_seconds": 15})));
    assert_eq!(log, "0 A1, 10 B1, 15 cut Graceful, 17 max_seconds (15s) reached");
}

#[test]
fn cooling_follows_the_fixed_seconds_and_gives_up_once_per_run() {
    let study = study("A", json!({"cycles": 3, "config_gap_seconds": 5, "cool_down": {"max_seconds": 30}}));
    let events = vec![(18.0, Event::Cooled { lane: 0 }), (18.0, Event::Cooled { lane: 0 })];
    let expected = "0 A1, 10 Config, 18 Cycle, 18 A2, 28 Config, 63 StillHot, 63 Cycle, 63 A3 hot, 73 end";
    assert_eq!(Scenario { events, ..Scenario::default() }.play(&study), expected);
}

#[test]
fn further_rounds_hold_only_what_is_imprecise() {
    let study =
        study("AB", json!({"cycles": 3, "cycle_gap_seconds": 1, "until": {"metric": "m", "max_cycles": 9}}));
    let log = Scenario::default().play(&study);
    assert!(log.contains(" skip A6, ") && !log.contains("skip B"), "{log}");
    assert_eq!(log.matches("Cycle").count(), 8, "{log}");
}

#[test]
fn lanes_run_side_by_side_between_setup_and_finish() {
    let log =
        Scenario { lanes: 2, ..Scenario::default() }.play(&with_steps(study("AB", json!({"cycles": 2}))));
    assert_eq!(log, "0 s@0, 10 A1@0, 10 B1@1, 20 B2@0, 20 A2@1, 30 f@0, 40 end");
}

#[test]
fn a_failing_lane_retires_alone() {
    let study = with_steps(study("AB", json!({"cycles": 2, "max_consecutive_failures": 1})));
    let log = Scenario { lanes: 2, failing: vec!["B1"], ..Scenario::default() }.play(&study);
    assert_eq!(log, "0 s@0, 10 A1@0, 10 B1@1, 20 B2@0, 20 retire 1, 30 end");
}

#[test]
fn a_batch_job_does_its_own_part_once_the_parts_before_it_have_ended() {
    let study = with_steps(study("AB", json!({})));
    let play = |role, completed| {
        Scenario { lanes: 2, role: Some(role), completed, ..Scenario::default() }.play(&study)
    };
    assert_eq!(play(Role::Setup, vec![]), "0 s@0, 10 end");
    assert_eq!(play(Role::Lane(1), vec![]), "0 end");
    assert_eq!(play(Role::Lane(1), vec!["s"]), "0 B1@1, 10 end");
    assert_eq!(play(Role::Finish, vec!["s", "B1"]), "0 end");
    assert_eq!(play(Role::Finish, vec!["s", "A1", "B1"]), "0 f@0, 10 end");
}

/// A and B share a server, and C has its own.
fn with_engines(execution: Value) -> Study {
    let mut study = with_steps(study("ABC", execution));
    for (experiment, model) in study.experiments.iter_mut().zip(["x", "x", "y"]) {
        experiment.engine = serde_json::from_value(json!({"kind": "vllm", "model": model})).unwrap();
    }
    study
}

#[test]
fn a_server_is_stopped_before_the_gap_of_a_run_that_needs_another() {
    let study = with_engines(json!({"keep_engine": "cycle", "config_gap_seconds": 5}));
    let expected =
        "0 s, 10 Config, 15 A1, 25 Config, 30 B1, 40 release, 41 Config, 46 C1, 56 release, 57 f, 67 end";
    assert_eq!(Scenario::default().play(&study), expected);
    let interrupted = Scenario { events: vec![(27.0, CTRL_C)], ..Scenario::default() }.play(&study);
    assert!(
        interrupted.ends_with("27 Interrupted, 27 release, 28 User interrupted (Ctrl+C)"),
        "{interrupted}"
    );
}

#[test]
fn a_failed_run_ends_its_server_and_a_failed_start_its_group() {
    let study = with_engines(json!({"keep_engine": "study", "cycles": 2, "max_consecutive_failures": 2}));
    let play = |failure| Scenario { failing: vec!["A1"], failure, ..Scenario::default() }.play(&study);
    assert!(
        play(Some(Failure::ExitCode)).starts_with("0 s, 10 A1, 20 release, 21 B1, 31 A2, 41 B2, 51 release")
    );
    let expected =
        "0 s, 10 A1, 20 fail B1, 20 fail A2, 20 fail B2, 20 release, 21 C1, 31 C2, 41 release, 42 f, 52 end";
    assert_eq!(play(Some(Failure::EngineStart)), expected);
}
