//! One lane's state, and the arithmetic of its gaps.

use std::collections::BTreeSet;

use super::{Wait, WaitEnd};
use crate::plan::{GapKind, NodeIndex, StartKey};
use crate::study::CoolDown;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Doing {
    #[default]
    Nothing,
    Waiting(Wait),
    Baseline,
    Releasing,
    Choosing,
    Attempt {
        node: NodeIndex,
        began: f64,
    },
}

impl Doing {
    pub fn node(self) -> Option<NodeIndex> {
        match self {
            Self::Waiting(wait) => wait.node,
            Self::Attempt { node, .. } => Some(node),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Lane {
    pub doing: Doing,
    /// Nodes whose predecessors have all ended.
    pub ready: BTreeSet<NodeIndex>,
    /// Its runs, gaps and setup steps that are yet to be passed.
    pub left: usize,
    /// Nothing could be chosen for it, and no result has come since.
    pub is_exhausted: bool,
    pub server: Option<KeptServer>,
    /// Servers that did not start, each with the run that tried.
    pub unstartable: Vec<(StartKey, NodeIndex)>,
    pub needs_baseline: bool,
    pub failures_in_a_row: u32,
    pub retired: bool,
    pub rest: Rest,
}

/// The server that a lane keeps between runs.
#[derive(Clone, Copy, Debug)]
pub struct KeptServer {
    pub key: StartKey,
    /// Its last attempt failed or was cut, and may have left it in any state.
    pub is_spent: bool,
}

/// Whether a lane needs a gap before its next run, and how much of it has passed.
#[derive(Clone, Debug, Default)]
pub struct Rest {
    /// Something has run since the last gap.
    pub owed: bool,
    /// Idle seconds from before this session, which the next gaps need not wait again.
    pub credit: f64,
    /// A cycle gap whose own run was skipped: it belongs before the next run of that round.
    pub deferred_cycle_gap: Option<NodeIndex>,
    /// The devices get one wait to cool per run, however many gaps precede it.
    pub cooling_is_over: bool,
    pub still_hot: bool,
}

impl Lane {
    pub fn begin_wait(&mut self, node: Option<NodeIndex>, kind: GapKind, seconds: f64, now: f64) -> Wait {
        let credited = self.rest.credit.min(seconds);
        self.rest.credit -= credited;
        let wait = Wait { node, kind, began: now, until: now + seconds - credited, cooling: false, credited };
        self.doing = Doing::Waiting(wait);
        wait
    }

    /// Moves a gap on from its fixed seconds to cooling, and says whether its time is up.
    pub fn wait_is_over(&mut self, cool_down: Option<CoolDown>, now: f64) -> Option<WaitEnd> {
        let Doing::Waiting(wait) = &mut self.doing else { return None };
        if now < wait.until {
            return None;
        }
        match cool_down {
            _ if wait.cooling => Some(WaitEnd::StillHot),
            Some(cool_down) if !self.rest.cooling_is_over => {
                (wait.cooling, wait.until) = (true, now + cool_down.max_seconds);
                None
            }
            _ => Some(WaitEnd::Done),
        }
    }

    pub fn end_wait(&mut self, how: WaitEnd) -> Option<Wait> {
        let Doing::Waiting(wait) = self.doing else { return None };
        self.doing = Doing::Nothing;
        self.rest.owed = false;
        self.rest.still_hot |= how == WaitEnd::StillHot;
        self.rest.cooling_is_over |= how == WaitEnd::StillHot || (how == WaitEnd::Enter && wait.cooling);
        Some(wait)
    }
}
