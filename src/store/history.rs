//! The state that the journal's records add up to. Pure.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Attempt, Closing, End, Job, Outcome, Record, Role, Session, Start};
use crate::plan::Placement;
use crate::record::{Baseline, Machine, NodeStatus, Survivor};

#[derive(Debug, Default)]
pub struct History {
    pub sessions: Vec<SessionState>,
    pub nodes: HashMap<String, Box<NodeState>>,
    pub placement: Placement,
    /// The SHA-256 of each input, by its path in the study.
    pub inputs: BTreeMap<PathBuf, String>,
    /// The session in which each input's new content was last adopted.
    pub inputs_replaced_in: BTreeMap<PathBuf, usize>,
    /// The scope of `energy_joules`: the first that any session had.
    pub scope: Vec<String>,
    /// The jobs of the last submission, until another session takes the run.
    pub jobs: Vec<Job>,
    pub sbatch_arguments: Vec<String>,
    pub venue: Venue,
    /// Processes that could not be ended, each with the boot that it belongs to.
    pub survivors: Vec<(String, Survivor)>,
    /// By boot, the uptime at which the last attempt's processes were gone.
    pub quiet_since: HashMap<String, f64>,
    host: Option<Arc<str>>,
}

/// Where the run was last set going.
#[derive(Debug, Default, PartialEq)]
pub enum Venue {
    #[default]
    Host,
    /// The value of `--lanes`.
    Lanes(String),
    Cluster(usize),
}

#[derive(Debug)]
pub struct SessionState {
    pub opened: Session,
    /// None for a session that ran nothing, such as `submit`.
    pub machine: Option<Machine>,
    pub baselines: Vec<MeasuredBaseline>,
    pub attempts: u32,
    /// From its opening to the end of its last node.
    pub seconds: f64,
    pub closing: Option<Closing>,
}

#[derive(Debug, serde::Serialize)]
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
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// The last attempt's folder, relative to the run's.
    pub dir: Option<String>,
    pub host: Option<Arc<str>>,
    pub device: Option<String>,
    /// The index of the session that started the last attempt.
    pub session: usize,
    /// Present from an attempt's start until its end is recorded.
    pub open: Option<Box<Attempt>>,
}

impl NodeState {
    pub fn status(&self) -> NodeStatus {
        self.outcome.status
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
                    attempts: 0,
                    seconds: 0.0,
                    closing: None,
                });
            }
            Record::Measuring { machine, scope, lanes } => {
                if self.jobs.is_empty() {
                    self.venue = lanes.map_or(Venue::Host, Venue::Lanes);
                }
                if self.scope.is_empty() {
                    self.scope = scope;
                }
                self.in_session(|session| session.machine = Some(*machine));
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
            Record::Input { path, sha256: Some(sha256) } => drop(self.inputs.insert(path, sha256)),
            Record::Input { path, sha256: None } => {
                self.inputs.remove(&path);
                self.inputs_replaced_in.insert(path, self.sessions.len().saturating_sub(1));
            }
            Record::Started(start) => self.start(start),
            Record::Ended(end) => self.end(end),
            Record::Reset { nodes } => nodes.iter().for_each(|id| self.reset(id)),
        }
    }

    fn in_session(&mut self, change: impl FnOnce(&mut SessionState)) {
        if let Some(session) = self.sessions.last_mut() {
            change(session);
        }
    }

    fn start(&mut self, start: Start) {
        self.in_session(|session| session.attempts += u32::from(start.attempt.is_some()));
        let state = self.nodes.entry(start.node).or_default();
        **state = NodeState {
            outcome: Outcome { status: NodeStatus::Running, ..Outcome::default() },
            attempts: state.attempts.saturating_add(1),
            failures: state.failures,
            has_filled_slot: state.has_filled_slot,
            started_at: Some(start.at),
            ended_at: None,
            dir: start.dir,
            host: self.host.clone(),
            device: start.device,
            session: self.sessions.len().saturating_sub(1),
            open: start.attempt,
        };
    }

    fn end(&mut self, end: End) {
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
        self.survivors.extend(end.survivors.into_iter().map(|survivor| (boot.to_owned(), survivor)));
        let state = self.nodes.entry(end.node).or_default();
        state.outcome = end.outcome;
        state.ended_at = end.at;
        state.open = None;
        state.has_filled_slot |= end.filled_slot;
        if end.retry {
            state.failures = state.failures.saturating_add(1);
            state.outcome.status = NodeStatus::Pending;
        }
    }

    fn reset(&mut self, id: &str) {
        if let Some(state) = self.nodes.get_mut(id) {
            **state = NodeState { attempts: state.attempts, dir: state.dir.take(), ..NodeState::default() };
        }
    }

    /// The sessions since the run was last taken by `exec`, `resume` or `submit`, with their indices.
    pub fn current_sessions(&self) -> impl DoubleEndedIterator<Item = (usize, &SessionState)> {
        let first = self.sessions.iter().rposition(|session| session.opened.role == Role::Whole);
        self.sessions.iter().enumerate().skip(first.unwrap_or(0))
    }
}
