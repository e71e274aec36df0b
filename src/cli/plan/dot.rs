//! `plan --dot`.

use std::io::{self, Write};

use crate::plan::{EdgeKind, NodeKind, Plan};
use crate::record::text;
use crate::study::Study;

pub fn write(out: &mut dyn Write, study: &Study, plan: &Plan) -> io::Result<()> {
    writeln!(out, "digraph {} {{", quoted(&study.name))?;
    for (_, node) in plan.nodes() {
        let (label, look) = match node.kind {
            NodeKind::Gap { seconds, .. } => {
                (format!("{} {}", node.label(study), text::duration(seconds)), "shape=ellipse style=dashed")
            }
            NodeKind::Step { .. } => (node.label(study), "shape=box style=rounded"),
            NodeKind::Experiment { .. } => (node.label(study), "shape=box"),
        };
        writeln!(out, "  \"{}\" [label={} {look}];", node.id, quoted(&label))?;
    }
    for (from, to, kind) in plan.edges() {
        let look = match kind {
            EdgeKind::Order => "",
            EdgeKind::CycleGap => " [style=bold label=\"cycle_gap\"]",
            EdgeKind::Needs => " [style=dotted label=\"needs\"]",
        };
        writeln!(out, "  \"{}\" -> \"{}\"{look};", plan[from].id, plan[to].id)?;
    }
    writeln!(out, "}}")
}

fn quoted(label: &str) -> String {
    format!("\"{}\"", text::printable(label).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}
