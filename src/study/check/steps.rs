//! Steps' names, and the `needs` that point at them.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::conform::Found;
use crate::study::problem::Problem;
use crate::study::source::shorten;
use crate::study::tree::{Data, FieldPath, Term};
use crate::study::{Step, Study, suggest};

/// More than this many unknown names are one mistake repeated, and each costs a search.
const MOST_UNKNOWN: usize = 10_000;

struct Listed<'a> {
    step: &'a Step,
    path: FieldPath,
    in_setup: bool,
}

pub fn mistakes(study: &Study, experiments: &[Found], root: &Term) -> Vec<Problem> {
    let lists = [("setup", &study.setup), ("finish", &study.finish)];
    // With a step or its name missing, any `needs` might have meant it.
    if !lists.iter().all(|(field, steps)| all_named(root.field(field), steps)) {
        return Vec::new();
    }
    let listed = lists.into_iter().flat_map(|(field, steps)| {
        let path = move |index| FieldPath::of(field).index(index);
        steps.iter().enumerate().map(move |(index, step)| Listed {
            step,
            path: path(index),
            in_setup: field == "setup",
        })
    });
    let steps: Vec<_> = listed.collect();
    let mut problems = Vec::new();
    let mut by_name: HashMap<&str, &Listed> = HashMap::new();
    for listed in &steps {
        let first = by_name.entry(&listed.step.name).or_insert(listed);
        if first.path != listed.path {
            let message = format!("duplicate step: {} is also called {:?}", first.path, listed.step.name);
            problems.push(Problem::about(listed.path.clone().field("name"), message));
        }
    }
    let of_steps = steps.iter().map(|listed| (&listed.step.needs, &listed.path, listed.in_setup));
    let of_experiments = experiments.iter().map(|found| (&found.experiment.needs, &found.path, true));
    let unmet = of_steps.chain(of_experiments).flat_map(|(needs, path, before_finish)| {
        let (by_name, steps) = (&by_name, &steps);
        needs.iter().enumerate().filter_map(move |(index, name)| {
            let problem = match by_name.get(name.as_str()) {
                Some(needed) if needed.in_setup || !before_finish => return None,
                Some(_) => Problem::new(format!(
                    "{name:?} is a finish step, which runs too late; move it to `setup`"
                )),
                None => unknown(name, steps.iter().filter(|listed| listed.in_setup || !before_finish)),
            };
            Some(Problem { path: path.clone().field("needs").index(index), ..problem })
        })
    });
    problems.extend(unmet.take(MOST_UNKNOWN));
    problems.extend(circles(&steps));
    problems
}

fn all_named(written: Option<&Term>, read: &[Step]) -> bool {
    match written.map(|term| &term.kind) {
        Some(Data::List(items)) => items.len() == read.len() && read.iter().all(|step| !step.name.is_empty()),
        other => matches!(other, None | Some(Data::Null)),
    }
}

fn unknown<'a>(name: &str, steps: impl Iterator<Item = &'a Listed<'a>>) -> Problem {
    let names: Vec<_> = steps.take(200).map(|listed| listed.step.name.as_str()).collect();
    let guess = suggest::did_you_mean(name, names.iter().copied());
    let problem = Problem::new(format!("unknown step {:?}{guess}", shorten(name, 60)));
    match names.as_slice() {
        [] => problem.hint("`needs` names steps of `setup`, and the study has none"),
        _ if guess.is_empty() => problem.hint(format!("the steps are {}", shorten(&names.join(", "), 160))),
        _ => problem,
    }
}

fn circles(steps: &[Listed]) -> Vec<Problem> {
    let mut graph = DiGraph::<&Listed, ()>::new();
    let nodes: Vec<_> = steps.iter().map(|listed| (listed, graph.add_node(listed))).collect();
    let by_name: HashMap<_, _> = nodes.iter().map(|(listed, node)| (&listed.step.name, *node)).collect();
    for (listed, node) in &nodes {
        for needed in listed.step.needs.iter().filter_map(|name| by_name.get(name)) {
            graph.add_edge(*node, *needed, ());
        }
    }
    let knots = kosaraju_scc(&graph).into_iter().filter_map(|knot| one_circle(&graph, &knot));
    let problems = knots.filter_map(|circle| {
        let names: Vec<_> = circle.iter().map(|&node| graph[node].step.name.as_str()).collect();
        let message = format!("circular `needs`: {}", shorten(&names.join(" needs "), 200));
        Some(Problem::about(graph[*circle.first()?].path.clone().field("needs"), message))
    });
    problems.collect()
}

/// A closed walk within steps that all need one another, ending where it starts.
fn one_circle(graph: &DiGraph<&Listed, ()>, knot: &[NodeIndex]) -> Option<Vec<NodeIndex>> {
    let mut visited_at: HashMap<_, Option<usize>> = knot.iter().map(|&node| (node, None)).collect();
    let (mut walk, mut node) = (Vec::new(), *knot.iter().min()?);
    loop {
        walk.push(node);
        if let Some(start) = visited_at.insert(node, Some(walk.len() - 1)).flatten() {
            return Some(walk.split_off(start));
        }
        node = graph.neighbors(node).find(|next| visited_at.contains_key(next))?;
    }
}
