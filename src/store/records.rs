//! What the journal says. Fields may be added with a default; none may change its meaning.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Amendment;
use crate::judge::{Filter, Standing};
use crate::plan::Choice;
use crate::record::{
    Baseline, Effect, Failure, Machine, MeterUse, Metrics, NodeStatus, Removal, RunStatus, Served, Survivor,
    Warning, is_default,
};
use crate::stats::Grades;
use crate::study::Env;
use crate::sys::tree::Identity;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The first line of every journal file.
    Opened(Opening),
    /// The machine that this session measures on, and what counts as energy.
    Measuring {
        machine: Box<Machine>,
        scope: Vec<String>,
        lanes: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        skips_gaps: bool,
    },
    /// The IDs of the runs that each lane is to do.
    Placed {
        shares: Vec<Vec<String>>,
    },
    /// `arguments` are those that the user gave for sbatch.
    Submitting {
        lanes: usize,
        arguments: Vec<String>,
    },
    Submitted {
        jobs: Vec<SlurmJob>,
    },
    Baseline {
        lane: usize,
        at: Timestamp,
        dir: String,
        baseline: Box<Baseline>,
    },
    /// An input's content; none when it is to be read afresh.
    Input {
        path: PathBuf,
        sha256: Option<String>,
    },
    Started(Start),
    Ended(Box<End>),
    /// Runs that `until` or a search adds to the plan.
    Chosen {
        runs: Vec<ChosenRun>,
    },
    SearchEnded {
        /// Failed or spoiled runs left it without an answer.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_failed: bool,
    },
    /// These settings are back, or a reboot has cleared them.
    Restored(Unrestored),
    /// Processes of a kept server that could not be ended.
    Survived(Vec<Survivor>),
    ContainerLeft(LeftContainer),
    ContainerRemoved(LeftContainer),
    /// These nodes are to run again, and a search that had ended goes on.
    Reset {
        nodes: Vec<String>,
    },
    /// What a replan did to results that exist.
    Amended(Amendment),
    Closed(Closing),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChosenRun {
    pub node: String,
    pub lane: usize,
    #[serde(flatten)]
    pub choice: Choice,
}

/// The part of a run that one llem process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// `exec`, `resume` or `submit`.
    Whole,
    Setup,
    Lane(usize),
    Finish,
}

impl Role {
    /// Of a cluster's jobs only the last writes it: the others each know only their own share.
    pub fn writes_manifest(self) -> bool {
        matches!(self, Self::Whole | Self::Finish)
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Whole => f.write_str("main"),
            Self::Setup => f.write_str("setup"),
            Self::Lane(lane) => write!(f, "lane-{lane}"),
            Self::Finish => f.write_str("finish"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub format: u32,
    pub llem: String,
    pub at: Timestamp,
    pub role: Role,
    pub host: String,
    pub boot_id: String,
    pub pid: u32,
    /// Marks the processes that serve the whole session, such as outside meters.
    pub token: String,
}

/// A Slurm job, or one task of a job array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlurmJob {
    pub role: Role,
    pub id: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub node: String,
    pub at: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub dir: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub device: Option<String>,
    /// None for a gap.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: Option<Box<Attempt>>,
}

/// What it takes to end an attempt whose llem and keeper have both died.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub token: String,
    pub keeper: Identity,
    #[serde(default, skip_serializing_if = "is_default")]
    pub undo: Option<Undo>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: Option<Box<HeldServer>>,
}

/// The server that an attempt uses. It has a keeper of its own, and may outlive the attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldServer {
    /// Its keeper's folder, relative to the run's.
    pub dir: String,
    pub holder: Attempt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove: Option<Removal>,
    pub cleanup: Vec<String>,
    /// Puts the GPU's earlier settings back.
    pub restore: Vec<String>,
    pub cwd: PathBuf,
    pub env: Env,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    pub node: String,
    /// Absent when nobody saw the end.
    pub at: Option<Timestamp>,
    /// Seconds from boot until the attempt's last process was gone.
    #[serde(skip_serializing_if = "is_default")]
    pub uptime: Option<f64>,
    /// The attempt failed and the node has a retry left, or a passing cause spoiled it.
    #[serde(skip_serializing_if = "is_default")]
    pub retry: bool,
    /// The attempt had a Slurm job's whole time to itself, and still did not finish.
    #[serde(skip_serializing_if = "is_default")]
    pub filled_slot: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub survivors: Vec<Survivor>,
    #[serde(skip_serializing_if = "is_default")]
    pub unrestored: Option<Box<Unrestored>>,
    pub outcome: Outcome,
}

impl From<End> for Record {
    fn from(end: End) -> Self {
        Self::Ended(Box::new(end))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub status: NodeStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// Why the node failed or was skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// The file in the attempt's folder that says most about a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub log: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: Metrics,
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<Warning>,
    /// Where its `energy_joules` came from.
    #[serde(skip_serializing_if = "is_default")]
    pub meters: Vec<MeterUse>,
    #[serde(skip_serializing_if = "is_default")]
    pub engine_version: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub served: Option<Served>,
    #[serde(skip_serializing_if = "is_default")]
    pub grades: Option<Grades>,
    /// The same for all runs that one start of an engine served.
    #[serde(skip_serializing_if = "is_default")]
    pub engine_start: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub waited_seconds: Option<f64>,
    /// The part of a gap that had passed before a resume.
    #[serde(skip_serializing_if = "is_default")]
    pub credited_seconds: Option<f64>,
}

impl Outcome {
    pub fn standing(&self, filter: &Filter) -> Standing {
        filter.standing(self.status, self.failure, &self.warnings)
    }

    pub fn is_spoiled_in_passing(&self) -> bool {
        let is_passing = |warning: &Warning| warning.effect() == Effect::SpoilsInPassing;
        self.status == NodeStatus::Completed && self.warnings.iter().any(is_passing)
    }

    /// Takes away the metrics that a warning shows to be wrong.
    pub fn drop_void_metrics(&mut self) {
        for effect in self.warnings.iter().map(Warning::effect) {
            self.metrics.remove_if(|name| effect.voids(name));
        }
    }
}

/// GPU settings that an attempt changed, and that are not known to be back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unrestored {
    pub host: String,
    pub boot_id: String,
    /// As in `Undo`.
    pub restore: Vec<String>,
    /// A shell command that does the same.
    pub by_hand: String,
}

impl Unrestored {
    pub fn describe(&self) -> String {
        format!(
            "A GPU of {} still has an experiment's settings. Put them back with: {}",
            self.host, self.by_hand
        )
    }
}

/// A container whose removal failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftContainer {
    pub boot_id: String,
    pub remove: Removal,
}

impl LeftContainer {
    pub fn describe(&self) -> String {
        format!("A container could not be removed. Remove it with `{}`", self.remove)
    }
}

/// Why a session ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Closing {
    pub status: RunStatus,
    pub abort_reason: Option<String>,
}
