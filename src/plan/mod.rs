//! From a study to its DAG of steps, experiments and gaps. Pure.

mod advice;
mod build;
mod choice;
mod cost;
mod id;
mod lanes;
mod likely_mistakes;
mod order;
mod servers;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use petgraph::Direction;
use petgraph::graph::DiGraph;
pub use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use serde::Serialize;

use crate::record::secrets;
use crate::study::{Experiment, Params, Step, Study};
pub use advice::advice;
use build::Experiments;
pub use choice::{Choice, Known};
pub use cost::declared_seconds;
pub use id::{experiment_stem, identifying_fields, slug, split_stem, with_new_stem};
pub use lanes::{Placement, Visit};
pub use servers::{StartKey, server_params};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Setup,
    Finish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapKind {
    Config,
    Cycle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeKind {
    /// `index` is into the study's `setup` or `finish`.
    Step { stage: Stage, index: usize },
    /// `index` is into the study's `experiments`; cycles count from 1.
    Experiment { index: usize, cycle: u32 },
    /// `run` is the experiment run that the gap precedes.
    Gap { kind: GapKind, seconds: f64, run: NodeIndex },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub id: String,
    pub kind: NodeKind,
    pub lane: usize,
    /// A search wants this run to be the first on its server.
    pub fresh_server: bool,
}

/// One cycle of one experiment, which need not be in the plan yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Planned {
    pub experiment: usize,
    pub cycle: u32,
    pub is_probe: bool,
}

impl Node {
    pub fn planned(&self) -> Option<Planned> {
        let NodeKind::Experiment { index, cycle } = self.kind else { return None };
        Some(Planned { experiment: index, cycle, is_probe: self.is_probe() })
    }

    pub fn is_experiment(&self) -> bool {
        matches!(self.kind, NodeKind::Experiment { .. })
    }

    pub fn is_probe(&self) -> bool {
        self.is_experiment() && id::is_probe(&self.id)
    }

    pub fn is_gap(&self) -> bool {
        matches!(self.kind, NodeKind::Gap { .. })
    }

    pub fn is_step_of(&self, wanted: Stage) -> bool {
        matches!(self.kind, NodeKind::Step { stage, .. } if stage == wanted)
    }

    pub fn cycle(&self) -> Option<u32> {
        self.planned().map(|planned| planned.cycle)
    }

    /// Whether this is a run that only `until` or a search can ask for.
    pub fn is_further_cycle(&self, study: &Study) -> bool {
        self.cycle().is_some_and(|cycle| cycle > study.execution.fixed_cycles())
    }

    pub fn experiment<'a>(&self, study: &'a Study) -> Option<&'a Experiment> {
        match self.kind {
            NodeKind::Experiment { index, .. } => study.experiments.get(index),
            _ => None,
        }
    }

    pub fn step<'a>(&self, study: &'a Study) -> Option<&'a Step> {
        match self.kind {
            NodeKind::Step { stage: Stage::Setup, index } => study.setup.get(index),
            NodeKind::Step { stage: Stage::Finish, index } => study.finish.get(index),
            _ => None,
        }
    }

    /// What the node is called in front of people.
    pub fn label(&self, study: &Study) -> String {
        let step = self.step(study).map_or("", |step| &step.name);
        match self.kind {
            NodeKind::Step { stage: Stage::Setup, .. } => format!("setup {step}"),
            NodeKind::Step { stage: Stage::Finish, .. } => format!("finish {step}"),
            NodeKind::Gap { kind: GapKind::Config, .. } => "config gap".into(),
            NodeKind::Gap { kind: GapKind::Cycle, .. } => "cycle gap".into(),
            NodeKind::Experiment { cycle, .. } => {
                let label = self.experiment(study).map(Experiment::label).unwrap_or_default();
                let label = secrets::hide(&label).into_owned();
                if self.is_probe() {
                    format!("{label}, probe")
                } else if cycle > 1 || (study.execution.most_cycles() > 1 && study.execution.search.is_none())
                {
                    format!("{label}, cycle {cycle}")
                } else {
                    label
                }
            }
        }
    }

    pub fn describe<'a>(&self, study: &'a Study) -> Description<'a> {
        let (kind, seconds) = match self.kind {
            NodeKind::Step { .. } => ("step", None),
            NodeKind::Experiment { .. } => ("experiment", None),
            NodeKind::Gap { kind: GapKind::Config, seconds, .. } => ("config_gap", Some(seconds)),
            NodeKind::Gap { kind: GapKind::Cycle, seconds, .. } => ("cycle_gap", Some(seconds)),
        };
        let experiment = self.experiment(study);
        let step_name = self.step(study).map(|step| step.name.as_str());
        Description {
            kind,
            name: experiment.map(|experiment| experiment.name.as_str()).or(step_name),
            cycle: self.cycle(),
            params: experiment.map(|experiment| &experiment.params),
            seconds: seconds.map(crate::record::json_number),
        }
    }
}

/// The fields of a node that `plan --json` and the manifest share.
#[derive(Serialize)]
pub struct Description<'a> {
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cycle: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<&'a Params>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    Order,
    CycleGap,
    Needs,
}

/// Nodes are numbered in execution order, so every edge leads to a higher index.
#[derive(Clone)]
pub struct Plan {
    graph: DiGraph<Node, EdgeKind>,
    experiments: Arc<Experiments>,
}

impl Plan {
    pub fn id_of(&self, run: Planned) -> String {
        id::run(&self.experiments.stems[run.experiment], run.cycle, run.is_probe)
    }

    /// Gives nodes other IDs, for showing them.
    pub fn rename(&mut self, new_id: impl Fn(&str) -> Option<String>) {
        for node in self.graph.node_weights_mut() {
            node.id = new_id(&node.id).unwrap_or_else(|| std::mem::take(&mut node.id));
        }
    }

    /// Each experiment's kept server.
    pub fn servers(&self) -> &[Option<usize>] {
        &self.experiments.servers
    }

    /// The start key of a run, or of the run that a gap precedes. None where no server is kept.
    pub fn start_key(&self, node: NodeIndex) -> Option<StartKey> {
        let run = self[self.owner(node)].planned()?;
        let cycle = self.experiments.starts_each_cycle.then_some(run.cycle);
        Some(StartKey { server: self.servers()[run.experiment]?, cycle })
    }

    /// Each experiment's place in the order of that cycle.
    pub fn places_in_cycle(&self, study: &Study, cycle: u32) -> Vec<usize> {
        self.experiments.groups.places_in_cycle(study, cycle)
    }

    pub fn node_count(&self) -> usize {
        self.graph.node_count()
    }

    pub fn nodes(&self) -> impl Iterator<Item = (NodeIndex, &Node)> + Clone {
        self.graph.node_indices().map(|index| (index, &self.graph[index]))
    }

    pub fn edges(&self) -> impl Iterator<Item = (NodeIndex, NodeIndex, EdgeKind)> + Clone {
        self.graph.raw_edges().iter().map(|edge| (edge.source(), edge.target(), edge.weight))
    }

    /// Once per edge.
    pub fn successors(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        self.graph.neighbors(node)
    }

    /// Once per edge.
    pub fn predecessors(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        self.graph.neighbors_directed(node, Direction::Incoming)
    }

    /// The steps that a node needs.
    pub fn needs(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        let incoming = self.graph.edges_directed(node, Direction::Incoming);
        incoming.filter(|edge| *edge.weight() == EdgeKind::Needs).map(|edge| edge.source())
    }

    /// The node itself, or for a gap the run that it precedes.
    pub fn owner(&self, node: NodeIndex) -> NodeIndex {
        match self[node].kind {
            NodeKind::Gap { run, .. } => run,
            _ => node,
        }
    }
}

impl std::ops::Index<NodeIndex> for Plan {
    type Output = Node;

    fn index(&self, node: NodeIndex) -> &Node {
        &self.graph[node]
    }
}
