//! The rules that tie a workload's fields together, and its one normal form.

use serde_json::Value;

use super::experiment::Mistake;
use crate::study::{Api, Defaults, Engine, EngineKind, OutputLength, Window, Workload};

const ENDPOINTS: [(&str, Api, &str); 3] = [
    ("/chat/completions", Api::Chat, "'chat"),
    ("/completions", Api::Completions, "'completions"),
    ("/embeddings", Api::Embeddings, "'embeddings"),
];

pub fn mistakes(workload: &Workload, engine: Option<&Engine>, defaults: Defaults) -> Vec<Mistake> {
    let mut found = load_mistakes(workload);
    found.extend(engine.into_iter().flat_map(|engine| request_mistakes(workload, engine, defaults)));
    found
}

/// In where the requests come from, how many there are and when they are sent.
fn load_mistakes(workload: &Workload) -> Vec<Mistake> {
    let alternatives: [&[(&str, bool)]; 4] = [
        &[("prompts", workload.prompts.is_some()), ("input_tokens", workload.input_tokens.is_some())],
        &[
            ("requests", workload.requests.is_some()),
            ("duration_seconds", workload.duration_seconds.is_some()),
            ("precision", workload.precision.is_some()),
        ],
        &[
            ("concurrency", workload.concurrency.is_some()),
            ("rate", workload.rate.is_some()),
            ("trace", workload.trace.is_some()),
        ],
        &[("warmup", workload.warmup.is_some()), ("warmup_seconds", workload.warmup_seconds.is_some())],
    ];
    let clashes = alternatives.into_iter().filter_map(|fields| {
        let mut given = fields.iter().filter(|(_, given)| *given).map(|(name, _)| name);
        let (first, second) = (given.next()?, given.next()?);
        Some((format!("workload.{second}"), format!("give `{first}` or `{second}`, not both")))
    });
    let mut found: Vec<_> = clashes.collect();
    let mut rule = |broken: bool, field: &str, message: &str| {
        found.extend(broken.then(|| (format!("workload.{field}"), message.to_owned())));
    };
    let no_limit = workload.slo.is_some_and(|slo| slo == Default::default());
    rule(
        no_limit,
        "slo",
        "expected at least one of `ttft_seconds`, `first_answer_seconds`, `tpot_seconds` and `latency_seconds`",
    );
    let is_bursty = workload.burstiness.is_some_and(|shape| shape != 1.0);
    rule(
        is_bursty && workload.rate.is_none(),
        "burstiness",
        "shapes the arrivals at a `rate`, and there is none",
    );
    let no_turns = "is the pause between the `turns` of a conversation, and there are none";
    rule(workload.think_seconds > 0.0 && workload.turns.is_none(), "think_seconds", no_turns);
    let is_replayed = workload.trace.is_some();
    let has_end = is_replayed || workload.window == Window::Whole;
    rule(
        has_end && workload.precision.is_some(),
        "precision",
        "a `trace` or a `whole` window has its own end",
    );
    let own_rows = "each row of a `trace` is one request; its `hash_ids` replay what turns share";
    rule(is_replayed && workload.turns > Some(1), "turns", own_rows);
    let own_lengths = "a `trace` gives each request its own lengths";
    rule(is_replayed && workload.output_spread > 0.0, "output_spread", own_lengths);
    let no_median =
        if is_replayed { own_lengths } else { "spreads lengths around `input_tokens`, and there is none" };
    rule(
        workload.input_spread > 0.0 && (is_replayed || workload.input_tokens.is_none()),
        "input_spread",
        no_median,
    );
    let no_file = "names a field in the file of `prompts`, and there is none";
    rule(workload.prompt_field.is_some() && workload.prompts.is_none(), "prompt_field", no_file);
    let no_trace = "is the unit of the times in a `trace`, and there is none";
    rule(workload.trace_unit.is_some() && workload.trace.is_none(), "trace_unit", no_trace);
    rule(workload.trace_start_seconds > 0.0 && !is_replayed, "trace_start_seconds", "needs a `trace`");
    rule(workload.trace_scale.is_some() && !is_replayed, "trace_scale", "needs a `trace`");
    found
}

/// In what a request holds: its kind, its images and its grading.
fn request_mistakes(workload: &Workload, engine: &Engine, defaults: Defaults) -> Vec<Mistake> {
    let mut found = Vec::new();
    let mut rule = |broken: bool, field: &str, message: &str| {
        found.extend(broken.then(|| (format!("workload.{field}"), message.to_owned())));
    };
    let is_replayed = workload.trace.is_some();
    let embeds = workload.api == Api::Embeddings;
    let other_batch =
        "counts the texts of a request with api = 'embeddings; an engine's batch follows from `concurrency`";
    rule(workload.batch.is_some() && !embeds, "batch", other_batch);
    rule(workload.batch > Some(1) && is_replayed, "batch", "each row of a `trace` is one text");
    rule(workload.images > 0 && workload.api != Api::Chat, "images", "needs api = 'chat");
    let has_no_images = workload.images == 0 && !is_replayed;
    rule(
        workload.image_pixels.is_some() && has_no_images,
        "image_pixels",
        "is the size of `images`, and there are none",
    );
    if workload.grade.is_some() {
        rule(workload.prompts.is_none(), "grade", "needs a file of `prompts` that holds the right answers");
        rule(
            workload.turns > Some(1),
            "turns",
            "`grade` marks one answer to each record; use a `score` command",
        );
        rule(is_replayed, "trace", "its lengths would cut graded answers short; use `rate`");
        rule(workload.output_spread > 0.0, "output_spread", "would cut graded answers short");
    }
    let slo = workload.slo.unwrap_or_default();
    for (field, is_given) in [
        ("turns", workload.turns > Some(1)),
        ("system", workload.system.is_some()),
        ("shared_prefix_tokens", workload.shared_prefix_tokens > 0),
        ("grade", workload.grade.is_some()),
        ("save_responses", workload.save_responses),
        ("slo.ttft_seconds", slo.ttft_seconds.is_some()),
        ("slo.first_answer_seconds", slo.first_answer_seconds.is_some()),
        ("slo.tpot_seconds", slo.tpot_seconds.is_some()),
    ] {
        rule(embeds && is_given, field, "has no meaning with api = 'embeddings");
    }
    if defaults == Defaults::Format2 {
        return found;
    }
    for field in ["n", "best_of"] {
        let is_several = workload.extra_body.get(field).and_then(Value::as_f64) > Some(1.0);
        let why =
            "several answers to one request would make each token seem faster; raise `concurrency` instead";
        rule(is_several, &format!("extra_body.{field}"), why);
    }
    let url = engine.url.as_deref().and_then(|url| reqwest::Url::parse(url).ok());
    let path = url.as_ref().map_or("", |url| url.path().trim_end_matches('/'));
    if let Some((end, api, name)) = ENDPOINTS.into_iter().find(|(end, ..)| path.ends_with(end)) {
        let message =
            format!("engine.url ends in {end}; set workload.api = {name}, or take {end} off the url");
        rule(api != workload.api, "api", &message);
    }
    found
}

/// Adds what the kind of request implies, and drops what equals a default.
pub fn normalise(workload: &mut Workload, engine: &mut Engine) {
    workload.concurrency.take_if(|streams| *streams == 1);
    workload.prefix_groups.take_if(|groups| *groups == 1);
    workload.burstiness.take_if(|shape| *shape == 1.0);
    workload.batch.take_if(|texts| *texts == 1);
    workload.trace_scale.take_if(|scale| *scale == 1.0);
    // An answer that is made to go on ends by being cut, which is wrong.
    if workload.grade.is_some() {
        workload.output_length = OutputLength::Natural;
    }
    if workload.api == Api::Embeddings {
        turn_on_embeddings(engine);
    }
}

fn turn_on_embeddings(engine: &mut Engine) {
    let spellings: &[&str] = match engine.kind {
        EngineKind::LlamaCpp => &["--embeddings", "--embedding"],
        EngineKind::Sglang => &["--is-embedding"],
        _ => return,
    };
    if !engine.args.iter().any(|word| spellings.contains(&word.as_str())) {
        engine.args.push(spellings[0].into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_flag_itself_counts_as_turning_embeddings_on() {
        let args = |given: &[&str]| {
            let engine = json!({"kind": "llama_cpp", "model": "m", "args": given});
            let mut engine = serde_json::from_value(engine).unwrap();
            normalise(&mut Workload { api: Api::Embeddings, ..Workload::default() }, &mut engine);
            engine.args
        };
        assert_eq!(args(&["--alias", "text-embedding"]), ["--alias", "text-embedding", "--embeddings"]);
        assert_eq!(args(&["--embedding"]), ["--embedding"]);
    }
}
