//! `plan --json`.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::engine::WorkloadPreview;
use crate::plan::{Description, EdgeKind, Plan};
use crate::record::{Warning, json_number};
use crate::study::Study;

pub struct Document<'a> {
    pub study: &'a Study,
    pub plan: &'a Plan,
    pub lanes: &'a [String],
    pub workloads: &'a WorkloadPreview,
    pub warnings: &'a [Warning],
}

#[derive(Serialize)]
struct ListedNode<'a> {
    id: &'a str,
    #[serde(flatten)]
    description: Description<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lane: Option<usize>,
    /// It runs only if `until` or a search asks for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    conditional: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    starts_engine: bool,
}

#[derive(Serialize)]
struct Edge<'a> {
    from: &'a str,
    to: &'a str,
    kind: EdgeKind,
}

/// Serialises an iterator without collecting it.
struct List<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { study, plan, lanes, workloads, warnings } = *self;
        let starts = super::engine_starts(study, plan);
        let nodes = plan.nodes().map(|(index, node)| ListedNode {
            id: &node.id,
            description: node.describe(study),
            command: super::node_command(study, node),
            lane: (!lanes.is_empty() && node.step(study).is_none()).then_some(node.lane),
            conditional: plan[plan.owner(index)].is_further_cycle(study),
            starts_engine: starts.binary_search(&index).is_ok(),
        });
        let edges =
            plan.edges().map(|(from, to, kind)| Edge { from: &plan[from].id, to: &plan[to].id, kind });
        let mut document = serializer.serialize_map(None)?;
        document.serialize_entry("name", &study.name)?;
        if !lanes.is_empty() {
            document.serialize_entry("lanes", lanes)?;
        }
        if let Some(estimate) = super::search::Estimate::of(study, plan, workloads) {
            // A search starts at least one engine, if all its candidates have one.
            let starts_one = study.experiments.iter().all(|each| each.own_engine().is_some());
            document.serialize_entry("engine_starts", &usize::from(starts_one))?;
            document.serialize_entry("estimate", &estimate)?;
        } else {
            document.serialize_entry("engine_starts", &starts.len())?;
        }
        document.serialize_entry(
            "min_seconds",
            &json_number(plan.min_seconds(study, &|load| workloads.replay_seconds(load))),
        )?;
        document.serialize_entry("nodes", &List(nodes))?;
        document.serialize_entry("edges", &List(edges))?;
        if !workloads.traces.is_empty() {
            document.serialize_entry("traces", &workloads.traces)?;
        }
        document.serialize_entry("warnings", warnings)?;
        document.end()
    }
}
