//! The state that the journal's records add up to. Pure.

mod amend;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::amendment::Past;
use super::{
    Attempt, ChosenRun, Closing, End, HeldServer, LeftContainer, Opening, Outcome, Record, Role, SlurmJob,
    Start, Unrestored,
};
use crate::plan::{Choice, Known, Placement};
use crate::record::{Baseline, Machine, NodeStatus, Survivor};

#[derive(Clone, Debug, Default)]
pub struct History {
    pub sessions: Vec<SessionState>,
    pub nodes: HashMap<String, Box<NodeState>>,
    pub placement: Placement,
    /// The SHA-256 of each input, by its path in the study.
    pub inputs: BTreeMap<PathBuf, String>,
    /// Every hash that each input has had, with the `serial` of the first attempt to find it.
    pub input_versions: BTreeMap<PathBuf, Vec<(u32, String)>>,
    /// By ID, results that came from another version of an input.
    pub set_aside: BTreeMap<String, Vec<NodeState>>,
    /// The scope of `energy_joules`: the first that any session had.
    pub scope: Vec<String>,
    /// The jobs of the last submission, until another session takes the run.
    pub jobs: Vec<SlurmJob>,
    pub sbatch_arguments: Vec<String>,
    pub venue: Venue,
    /// Processes that could not be ended, each with the boot that it belongs to.
    pub survivors: Vec<(String, Survivor)>,
    /// The oldest first.
    pub unrestored: Vec<Unrestored>,
    pub containers_left: Vec<LeftContainer>,
    /// By boot, the uptime at which the last attempt's processes were gone.
    pub quiet_since: HashMap<String, f64>,
    /// The highest number that a choice has had.
    pub choices: u32,
    pub search_is_over: bool,
    pub search_has_failed: bool,
    host: Option<Arc<str>>,
    starts: u32,
}

/// Where the run was last set going.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Venue {
    #[default]
    Host,
    /// The value of `--lanes`.
    Lanes(String),
    Cluster(usize),
}

#[derive(Clone, Debug)]
pub struct SessionState {
    pub opened: Opening,
    /// None for a session that ran nothing, such as `submit`.
    pub machine: Option<Machine>,
    pub baselines: Vec<MeasuredBaseline>,
    pub skips_gaps: bool,
    pub attempts: u32,
    /// Every server that it has held.
    pub servers: Vec<HeldServer>,
    /// From its opening to the end of its last node.
    pub seconds: f64,
    pub closing: Option<Closing>,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct MeasuredBaseline {
    pub lane: usize,
    pub started_at: Timestamp,
    pub dir: String,
    #[serde(flatten)]
    pub baseline: Baseline,
}

#[derive(Clone, Debug, Default)]
pub struct NodeState {
    /// Of the last attempt.
    pub outcome: Outcome,
    pub attempts: u32,
    /// Failed attempts that count against `retries`.
    pub failures: u32,
    pub has_filled_slot: bool,
    /// An earlier attempt was spoiled by a passing cause, which earns one repeat.
    pub was_spoiled: bool,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// The last attempt's folder, relative to the run's.
    pub dir: Option<String>,
    pub host: Option<Arc<str>>,
    pub device: Option<String>,
    /// The index of the session that started the last attempt.
    pub session: usize,
    /// How many starts the journal holds before the last attempt's.
    pub serial: u32,
    pub past: Option<Box<Past>>,
    /// Present from an attempt's start until its end is recorded.
    pub open: Option<Box<Attempt>>,
    /// For a run that `until` or a search added.
    pub choice: Option<Choice>,
    /// It had a result, and was reset to run again.
    pub is_repeated: bool,
}

impl NodeState {
    pub fn status(&self) -> NodeStatus {
        self.outcome.status
    }

    /// Whether it ran to an end of its own, good or bad.
    pub fn is_result(&self) -> bool {
        matches!(self.status(), NodeStatus::Completed | NodeStatus::Failed)
    }

    /// How long the last attempt took, from its folder to its last process.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.ended_at?.duration_since(self.started_at?).as_secs_f64().max(0.0))
    }
}

impl History {
    /// Makes every state transition.
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Opened(opened) => {
                if opened.role == Role::Whole {
                    self.jobs.clear();
                }
                self.host = Some(opened.host.as_str().into());
                self.sessions.push(SessionState {
                    opened,
                    machine: None,
                    baselines: Vec::new(),
                    skips_gaps: false,
                    attempts: 0,
                    servers: Vec::new(),
                    seconds: 0.0,
                    closing: None,
                });
            }
            Record::Measuring { machine, scope, lanes, skips_gaps } => {
                if self.jobs.is_empty() {
                    self.venue = lanes.map_or(Venue::Host, Venue::Lanes);
                }
                if self.scope.is_empty() {
                    self.scope = scope;
                }
                self.in_session(|session| {
                    (session.machine, session.skips_gaps) = (Some(*machine), skips_gaps)
                });
            }
            Record::Baseline { lane, at, dir, baseline } => {
                let measured = MeasuredBaseline { lane, started_at: at, dir, baseline: *baseline };
                self.in_session(|session| session.baselines.push(measured));
            }
            Record::Closed(closing) => self.in_session(|session| session.closing = Some(closing)),
            Record::Placed { shares } => self.placement.place(shares),
            Record::Submitting { lanes, arguments } => {
                (self.venue, self.sbatch_arguments) = (Venue::Cluster(lanes), arguments)
            }
            Record::Submitted { jobs } => self.jobs = jobs,
            Record::Input { path, sha256: Some(sha256) } => {
                self.input_versions.entry(path.clone()).or_default().push((self.starts, sha256.clone()));
                self.inputs.insert(path, sha256);
            }
            Record::Input { path, sha256: None } => drop(self.inputs.remove(&path)),
            Record::Amended(amendment) => self.amend(&amendment),
            Record::Started(start) => self.start(start),
            Record::Ended(end) => self.end(*end),
            Record::Restored(settings) => self.unrestored.retain(|known| *known != settings),
            Record::Survived(survivors) => self.add_survivors(survivors),
            Record::ContainerLeft(left) => self.containers_left.push(left),
            Record::ContainerRemoved(left) => self.containers_left.retain(|known| *known != left),
            Record::Chosen { runs } => self.choose(runs),
            Record::SearchEnded { has_failed } => {
                (self.search_is_over, self.search_has_failed) = (true, has_failed)
            }
            Record::Reset { nodes } => {
                (self.search_is_over, self.search_has_failed) = (false, false);
                nodes.iter().for_each(|id| self.reset(id));
            }
        }
    }

    fn choose(&mut self, runs: Vec<ChosenRun>) {
        for ChosenRun { node, lane, choice } in runs {
            self.choices = self.choices.max(choice.number);
            self.placement.set(node.clone(), lane);
            let state = self.nodes.entry(node).or_default();
            state.choice = Some(choice);
            // It was skipped in an earlier plan, which says nothing of this one.
            if state.status() == NodeStatus::Skipped {
                state.outcome = Outcome::default();
            }
        }
    }

    pub fn known(&self) -> impl Iterator<Item = Known<'_>> {
        self.nodes.iter().map(|(id, state)| Known {
            id,
            status: state.status(),
            is_begun: state.attempts > 0,
            has_had_result: state.is_result() || state.is_repeated,
            choice: state.choice,
        })
    }

    pub fn has_running_node(&self) -> bool {
        self.nodes.values().any(|state| state.status() == NodeStatus::Running)
    }

    pub fn ended_nodes(&self) -> usize {
        self.nodes.values().filter(|state| state.status().has_ended()).count()
    }

    fn in_session(&mut self, change: impl FnOnce(&mut SessionState)) {
        if let Some(session) = self.sessions.last_mut() {
            change(session);
        }
    }

    fn start(&mut self, start: Start) {
        self.in_session(|session| session.attempts += u32::from(start.attempt.is_some()));
        if let Some(attempt) = &start.attempt {
            // A server is named after the first attempt that uses it.
            let new = attempt.server.as_deref().filter(|server| server.holder.token == attempt.token);
            self.in_session(|session| session.servers.extend(new.cloned()));
        }
        let state = self.nodes.entry(start.node).or_default();
        **state = NodeState {
            outcome: Outcome { status: NodeStatus::Running, ..Outcome::default() },
            attempts: state.attempts.saturating_add(1),
            failures: state.failures,
            has_filled_slot: state.has_filled_slot,
            was_spoiled: state.was_spoiled,
            started_at: Some(start.at),
            ended_at: None,
            dir: start.dir,
            host: self.host.clone(),
            device: start.device,
            session: self.sessions.len().saturating_sub(1),
            serial: self.starts,
            past: None,
            open: start.attempt,
            choice: state.choice,
            is_repeated: state.is_repeated,
        };
        self.starts = self.starts.saturating_add(1);
    }

    fn end(&mut self, mut end: End) {
        if self.sessions.last().is_some_and(|session| session.opened.format < 3) {
            super::older_results::bound_warnings(&mut end.outcome);
        }
        // The llem that wrote the record may have given its warnings another effect.
        end.outcome.drop_void_metrics();
        if let Some(at) = end.at {
            self.in_session(|session| {
                session.seconds = at.duration_since(session.opened.at).as_secs_f64().max(0.0)
            });
        }
        let boot = self.sessions.last().map_or("", |session| &session.opened.boot_id);
        if let Some(uptime) = end.uptime {
            let latest = self.quiet_since.entry(boot.to_owned()).or_insert(uptime);
            *latest = latest.max(uptime);
        }
        self.add_survivors(end.survivors);
        self.unrestored.extend(end.unrestored.map(|settings| *settings));
        let state = self.nodes.entry(end.node).or_default();
        state.outcome = end.outcome;
        state.ended_at = end.at;
        state.open = None;
        state.has_filled_slot |= end.filled_slot;
        if end.retry {
            match state.status() {
                NodeStatus::Completed => state.was_spoiled = true,
                _ => state.failures = state.failures.saturating_add(1),
            }
            state.outcome.status = NodeStatus::Pending;
        }
    }

    fn add_survivors(&mut self, survivors: Vec<Survivor>) {
        let boot = self.sessions.last().map_or("", |session| &session.opened.boot_id);
        self.survivors.extend(survivors.into_iter().map(|survivor| (boot.to_owned(), survivor)));
    }

    fn reset(&mut self, id: &str) {
        if let Some(state) = self.nodes.get_mut(id) {
            // A skipped run leaves the plan, to be chosen again if it is due.
            let choice = state.choice.filter(|_| state.status() != NodeStatus::Skipped);
            let is_repeated = state.is_repeated || state.is_result();
            **state = NodeState {
                attempts: state.attempts,
                dir: state.dir.take(),
                choice,
                is_repeated,
                ..NodeState::default()
            };
        }
    }

    /// The hash that an input had when the node's last attempt began.
    pub fn input_of(&self, state: &NodeState, input: &Path) -> Option<&str> {
        let versions = self.input_versions.get(input)?;
        versions.iter().rfind(|(first, _)| *first <= state.serial).map(|(_, hash)| hash.as_str())
    }

    /// The sessions since the run was last taken by `exec`, `resume` or `submit`, with their indices.
    pub fn current_sessions(&self) -> impl DoubleEndedIterator<Item = (usize, &SessionState)> {
        let first = self.sessions.iter().rposition(|session| session.opened.role == Role::Whole);
        self.sessions.iter().enumerate().skip(first.unwrap_or(0))
    }
}
