//! A run as it stands: its study, its plan and its history.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;

use super::{
    Closing, Definition, History, LeftContainer, Lock, NodeState, Role, SessionState, Unrestored, Venue,
    journal, last_beat, manifest, older_results,
};
use crate::plan::{Node, NodeIndex, Plan, Stage};
use crate::record::{Exit, NodeStatus, Refuse, RunStatus, text};
use crate::study::{Study, Window};

#[derive(Clone)]
pub struct RunFolder {
    /// As the user named it.
    pub dir: PathBuf,
    pub definition: Definition,
    pub study: Arc<Study>,
    pub plan: Arc<Plan>,
    pub history: History,
    /// `FILE:LINE` of each journal line that could not be read.
    pub damage: Vec<String>,
    /// Whether an llem process or a Slurm job is at work on the run, or waiting to be.
    pub live: bool,
}

impl RunFolder {
    /// Reads a run without disturbing it. Slurm jobs that have not closed count as live.
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let mut locked = Lock::is_held(dir);
        manifest::check_format(dir)?;
        let (definition, study) = Definition::read(dir)?;
        let mut history = History::default();
        let damage = journal::replay(dir, |record| history.apply(record)).or_refuse()?;
        // An llem may have come or gone while the journal was read.
        locked |= Lock::is_held(dir);
        let mut run = Self::new(dir, definition, study, history);
        older_results::upgrade_format_1(&mut run.history, &run.study, &run.plan, dir);
        run.damage = damage;
        run.review_liveness(locked);
        Ok(run)
    }

    /// Works out what is alive from the journals, and from whether an llem holds the lock.
    fn review_liveness(&mut self, locked: bool) {
        let jobs = self.history.jobs.iter().map(|job| job.role);
        let is_open =
            |role: &Role| self.latest_session(*role).is_none_or(|session| session.closing.is_none());
        let alive: Vec<Role> = jobs.chain(locked.then_some(Role::Whole)).filter(is_open).collect();
        self.settle(&alive);
    }

    pub fn new(dir: &Path, definition: Definition, study: Study, history: History) -> Self {
        let plan = Arc::new(Plan::new(&study, &history.placement, history.known()));
        Self {
            dir: dir.to_owned(),
            definition,
            study: Arc::new(study),
            plan,
            history,
            damage: Vec::new(),
            live: false,
        }
    }

    /// Forgets whatever did not reach the journal.
    pub fn reread_history(&mut self) -> anyhow::Result<()> {
        let mut history = History::default();
        journal::replay(&self.dir, |record| history.apply(record))?;
        // A folder that has been moved away reads as empty.
        if history.sessions.len() >= self.history.sessions.len() {
            self.history = history;
            self.replan();
            older_results::upgrade_format_1(&mut self.history, &self.study, &self.plan, &self.dir);
        }
        Ok(())
    }

    /// Builds the DAG again, after the study or the placement has changed.
    pub fn replan(&mut self) {
        self.plan = Arc::new(Plan::new(&self.study, &self.history.placement, self.history.known()));
    }

    /// As `replan`, but quicker, when the study is the same and only the chosen runs have changed.
    pub fn replan_runs(&mut self) {
        self.plan = Arc::new(self.plan.again(&self.study, &self.history.placement, self.history.known()));
    }

    pub fn latest_session(&self, role: Role) -> Option<&SessionState> {
        self.history
            .current_sessions()
            .map(|(_, session)| session)
            .rfind(|session| session.opened.role == role)
    }

    /// Shows as interrupted whatever was left running by a session that is no longer alive.
    pub fn settle(&mut self, alive: &[Role]) {
        self.live = !alive.is_empty();
        let mut latest: Vec<(Role, usize)> = Vec::new();
        for (index, session) in self.history.current_sessions().rev() {
            if !latest.iter().any(|(role, _)| *role == session.opened.role) {
                latest.push((session.opened.role, index));
            }
        }
        latest.retain(|(role, _)| alive.contains(role));
        for state in self.history.nodes.values_mut().filter(|state| state.status() == NodeStatus::Running) {
            if !latest.iter().any(|(_, index)| *index == state.session) {
                state.outcome.status = NodeStatus::Interrupted;
            }
        }
    }

    pub fn state(&self, node: NodeIndex) -> &NodeState {
        static PENDING: LazyLock<NodeState> = LazyLock::new(NodeState::default);
        self.history.nodes.get(&self.plan[node].id).map_or(&PENDING, |state| state)
    }

    /// The nodes of the plan, in order.
    pub fn nodes(&self) -> impl Iterator<Item = (&Node, &NodeState)> {
        self.plan.nodes().filter_map(|(index, node)| {
            let state = self.state(index);
            // A replan can put a new gap before a run that has ended; nothing will ever wait in it.
            let moot = node.is_gap()
                && !state.status().has_ended()
                && self.state(self.plan.owner(index)).status().has_ended();
            (!moot).then_some((node, state))
        })
    }

    /// How a run was measured, where this llem would measure the same experiment in another way. Runs that
    /// differ in this are unlike, though their workloads are equal.
    pub fn former_method(&self, node: &Node, state: &NodeState) -> Option<&'static str> {
        let format = self.history.sessions.get(state.session).filter(|_| state.attempts > 0)?.opened.format;
        let is_steady = node.experiment(&self.study)?.workload.as_ref()?.window == Window::Steady;
        (format < 3 && is_steady).then_some("an earlier llem's steady window, whose edges bias its figures")
    }

    pub fn scope(&self) -> &[String] {
        &self.history.scope
    }

    pub fn has(&self, status: NodeStatus) -> bool {
        self.nodes().any(|(_, state)| state.status() == status)
    }

    pub fn has_setup_left(&self) -> bool {
        self.nodes().any(|(node, state)| node.is_step_of(Stage::Setup) && !state.status().has_ended())
    }

    pub fn is_finished(&self) -> bool {
        self.nodes().all(|(_, state)| state.status().has_ended()) && !self.has_more_to_choose()
    }

    /// Whether nothing but finish steps is left, so that a report made now is final.
    pub fn has_all_results(&self) -> bool {
        let is_over =
            |(node, state): (&Node, &NodeState)| state.status().has_ended() || node.is_step_of(Stage::Finish);
        self.nodes().all(is_over) && !self.has_more_to_choose()
    }

    /// A search expects some of its candidates to fail, and has failed only if that left it without an answer.
    pub fn has_failed(&self) -> bool {
        let tolerates_runs = self.study.execution.search.is_some() && self.progress().0 > 0;
        (tolerates_runs && self.history.search_has_failed)
            || self.nodes().any(|(node, state)| {
                state.status() == NodeStatus::Failed && !(tolerates_runs && node.is_experiment())
            })
    }

    /// Experiment runs that are completed, and all that `until` has not found needless.
    pub fn progress(&self) -> (usize, usize) {
        let runs = self.nodes().filter(|(node, state)| {
            node.is_experiment()
                && !(node.is_further_cycle(&self.study) && state.status() == NodeStatus::Skipped)
        });
        runs.fold((0, 0), |(done, all), (_, state)| {
            (done + usize::from(state.status() == NodeStatus::Completed), all + 1)
        })
    }

    pub fn tally(&self) -> String {
        let (completed, all) = self.progress();
        match self.study.execution.search {
            Some(_) => format!("{completed}/{all} runs of the search completed"),
            None => format!("{completed}/{all} runs completed"),
        }
    }

    pub fn status(&self) -> RunStatus {
        self.standing().status
    }

    /// Those that this host has not lost to a reboot.
    pub fn unrestored_here(&self) -> impl Iterator<Item = &Unrestored> {
        self.history.unrestored.iter().filter(|settings| settings.boot_id == crate::sys::boot_id())
    }

    pub fn containers_left_here(&self) -> impl Iterator<Item = &LeftContainer> {
        self.history.containers_left.iter().filter(|left| left.boot_id == crate::sys::boot_id())
    }

    /// A GPU's settings or a container that the run has left on this host, with the command that mends it.
    pub fn left_to_mend(&self) -> Option<String> {
        let container = || self.containers_left_here().next().map(LeftContainer::describe);
        self.unrestored_here().next().map(Unrestored::describe).or_else(container)
    }

    /// Whether an llem that is gone may have left processes or GPU settings behind.
    pub fn needs_recovery(&self) -> bool {
        let mut unclosed = self.history.current_sessions().filter(|(_, session)| session.closing.is_none());
        self.history.nodes.values().any(|state| state.open.is_some())
            || !self.history.unrestored.is_empty()
            || self.left_to_mend().is_some()
            || unclosed.any(|(_, session)| session.opened.boot_id == crate::sys::boot_id())
    }

    pub fn standing(&self) -> Closing {
        let plain = |status| Closing { status, abort_reason: None };
        if self.live {
            return plain(RunStatus::Running);
        }
        if let Some(left) = self.left_to_mend().filter(|_| self.is_finished()) {
            return Closing { status: RunStatus::Failed, abort_reason: Some(left) };
        }
        if self.is_finished() {
            return plain(if self.has_failed() { RunStatus::Failed } else { RunStatus::Completed });
        }
        let interrupted = |reason| Closing { status: RunStatus::Interrupted, abort_reason: Some(reason) };
        let Some(session) = self.session_cut_short() else {
            return interrupted("Work is left that nothing has taken up".into());
        };
        session.closing.clone().unwrap_or_else(|| {
            let (opened, last_seen) = (&session.opened, text::moment(self.last_seen(session)));
            interrupted(format!(
                "llem (pid {} on {}) died without saving; last seen {last_seen}",
                opened.pid, opened.host
            ))
        })
    }

    /// The first of the latest sessions that did not do all that was its to do.
    fn session_cut_short(&self) -> Option<&SessionState> {
        let roles = self.history.jobs.iter().map(|job| job.role).chain([Role::Whole]);
        let mut sessions = roles.filter_map(|role| self.latest_session(role));
        sessions.find(|session| session.closing.as_ref().is_none_or(|closing| closing.abort_reason.is_some()))
    }

    /// The session whose death left the run unfinished, if that is how it ended.
    pub fn dead_session(&self) -> Option<&SessionState> {
        self.session_cut_short()
            .filter(|session| session.closing.is_none() && !self.live && !self.is_finished())
    }

    /// The session's last heartbeat, or the end of its last node if that came later.
    pub fn last_seen(&self, session: &SessionState) -> Timestamp {
        let lasted = Duration::try_from_secs_f64(session.seconds).unwrap_or_default();
        let last_end = session.opened.at.checked_add(lasted).unwrap_or(session.opened.at);
        last_beat(&self.dir, session).map_or(last_end, |beat| beat.max(last_end))
    }

    /// How a finished run exits.
    pub fn exit(&self) -> Exit {
        if self.has_failed() { Exit::FAILED } else { Exit::SUCCESS }
    }

    /// The command that goes on with the run where it last ran.
    pub fn next_command(&self) -> String {
        match &self.history.venue {
            Venue::Host => self.command("resume"),
            Venue::Lanes(lanes) => {
                format!("{} --lanes {}", self.command("resume"), text::shell_word(lanes))
            }
            Venue::Cluster(lanes) => format!("{} --lanes {lanes}", self.command("submit")),
        }
    }

    /// `llem VERB DIR`, ready to paste. It stands in reports too, so it does not spell out the home folder.
    pub fn command(&self, verb: &str) -> String {
        let home = std::env::home_dir().filter(|home| home.parent().is_some());
        if let Some(rest) = home.and_then(|home| self.dir.strip_prefix(home).ok()) {
            return format!("llem {verb} ~/{}", text::shell_word(&rest.to_string_lossy()));
        }
        let dir = self.dir.to_string_lossy();
        let dir = if dir.starts_with('-') { format!("./{dir}") } else { dir.into_owned() };
        format!("llem {verb} {}", text::shell_word(&dir))
    }
}
