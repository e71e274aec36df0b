//! The answer of a search for a front, in words.

use super::search;
use crate::record::text::{counted, percent};
use crate::report::analysis::{Group, Report, SearchSummary};

/// The most fronts that are compared in a sentence.
const MOST_COMPARED: usize = 6;

/// `None` unless the group's search was for a front, and found one.
pub fn headline(report: &Report, group: &Group) -> Option<Vec<String>> {
    let (Report { results, answer, .. }, searched) = (report, group.search.as_ref()?);
    let (name, points) = (searched.against.as_ref().filter(|_| !searched.is_read_off)?, &searched.front);
    let against = results.reading(name);
    let point = |&config: &usize| {
        let config = &results.configs[config];
        let [own, other] =
            [&answer.reading, &against].map(|each| config.mean(&each.metric).map(|mean| each.quantity(mean)));
        Some(format!("{} ({}, {})", config.label, own?, other?))
    };
    let (first, last) = (point(points.first()?)?, point(points.last()?)?);
    let span = if points.len() > 1 { format!("from {first} to {last}") } else { first };
    let (title, within, count) = (&answer.reading.title, group.within(), counted(points.len(), "point"));
    let so_far = if searched.settled { "" } else { " so far" };
    Some(vec![
        format!("The front of {title} against {}{within} has {count}{so_far}: {span}.", against.title),
        search::assurance(report, searched, None),
        format!(
            "The table lists its points first. Most rest on one run, and runs differ by about {}. For the best at a limit, add --where on {name}.",
            percent((searched.noise[0].max(searched.noise[1]) * 1e3).round() / 1e3)
        ),
    ])
}

/// What each group's front gives at the same value of the second metric, at both ends of the range that they share.
pub fn at_equal_speed(report: &Report) -> Vec<String> {
    let Report { results, answer, .. } = report;
    let has_front = |searched: &&SearchSummary| !searched.is_read_off && !searched.front.is_empty();
    let fronts =
        answer.groups.iter().filter_map(|group| Some((group, group.search.as_ref().filter(has_front)?)));
    let fronts = Vec::from_iter(fronts.take(MOST_COMPARED));
    let [(_, SearchSummary { against: Some(name), .. }), _, ..] = &fronts[..] else { return Vec::new() };
    let (against, better) = (results.reading(name), results.derived.better(name));
    let speed = |config: usize| results.configs[config].mean(name);
    let worst =
        |speeds: Vec<f64>| speeds.into_iter().max_by(|a, b| better.cost(*a).total_cmp(&better.cost(*b)));
    let ends = [<[usize]>::last, <[usize]>::first];
    let ends =
        ends.map(|end| worst(fronts.iter().filter_map(|(_, each)| speed(*end(&each.front)?)).collect()));
    let mut limits = Vec::from_iter(ends.into_iter().flatten());
    limits.dedup();
    let sentence = |limit: f64| {
        let best = |(group, searched): &(&Group, &SearchSummary)| {
            let meets =
                |config: &&usize| speed(**config).is_some_and(|own| better.cost(own) <= better.cost(limit));
            Some((answer.mean(*searched.front.iter().find(meets)?)?, group.label.clone()))
        };
        let mut bests = Vec::from_iter(fronts.iter().filter_map(best));
        bests.sort_by(|a, b| answer.better.cost(a.0).total_cmp(&answer.better.cost(b.0)));
        let each = bests.iter().enumerate().map(|(at, (value, label))| {
            let ratio = Some(value / bests[0].0).filter(|ratio| at > 0 && ratio.is_finite() && *ratio > 0.0);
            let ratio = ratio.map(|ratio| format!(" ({ratio:.2}×)")).unwrap_or_default();
            format!("{} for {label}{ratio}", answer.reading.quantity(*value))
        });
        let (title, each) = (&answer.reading.title, Vec::from_iter(each).join(", "));
        format!("At {} {} or better, {title} is {each}.", against.title, against.quantity(limit))
    };
    limits.into_iter().map(sentence).collect()
}
