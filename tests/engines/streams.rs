//! However a server frames its answer, the numbers are the same.

use serde_json::{Value, json};

use crate::rig::{Rig, number};

#[test]
fn a_plain_experiment_reports_every_metric_and_no_warning() {
    let ran = Rig::new().timing(60, 20).completes();
    let counts =
        ["requests", "failed_requests", "input_tokens", "output_tokens"].map(|name| ran.metric(name));
    assert_eq!(counts, [4.0, 0.0, 40.0, 16.0]);
    for statistic in ["mean", "p50", "p95", "p99"] {
        let seconds = |name| ran.metric(&format!("{name}_{statistic}_seconds"));
        // The role comes at once, and must not be taken for the first token.
        assert!(seconds("ttft") >= 0.06 && seconds("latency") >= 0.12, "{}", ran.node);
        assert!(seconds("itl") > 0.0 && seconds("tpot") > 0.0);
    }
    let window = ran.metric("phase.measure.seconds");
    assert!((ran.metric("output_tokens_per_second") * window - 16.0).abs() < 1e-3);
    assert!((ran.metric("startup_seconds") - ran.metric("phase.startup.seconds")).abs() < 1e-5);
    assert!(ran.metric("phase.warmup.seconds") >= 3.0 * 0.12);
    assert!(
        window + ran.metric("phase.warmup.seconds") + ran.metric("startup_seconds")
            < ran.metric("wall_seconds")
    );
    assert!((0.0..ran.metric("cpu_seconds")).contains(&ran.metric("load_generator_cpu_seconds")));
    assert_eq!(ran.warnings(), [""; 0]);
    ran.assert_mocks_are_gone();
}

#[test]
fn the_metrics_follow_from_the_file_of_requests() {
    let ran = Rig::new().timing(10, 5).quirks("pairs no-metrics").completes();
    let rows = ran.rows();
    assert_eq!(rows.len(), 4);
    for name in ["ttft", "tpot", "latency"] {
        let mean = rows.iter().map(|row| number(row, &format!("{name}_seconds"))).sum::<f64>() / 4.0;
        assert!((mean - ran.metric(&format!("{name}_mean_seconds"))).abs() < 1e-8, "{name}");
    }
    for row in &rows {
        assert_eq!([&row["chunks"], &row["output_tokens"], &row["error"]], ["2", "4", ""]);
        let decoding = number(row, "latency_seconds") - number(row, "ttft_seconds");
        assert!((number(row, "tpot_seconds") - decoding / 3.0).abs() < 1e-8);
    }
}

#[test]
fn no_quirk_changes_the_count_or_the_text() {
    for (quirks, api) in [
        ("byte-by-byte crlf no-metrics", "chat"),
        ("pairs usage-on-finish no-metrics", "completions"),
        ("usage-always no-done", "chat"),
        ("no-done stays-open no-metrics", "chat"),
        ("stays-open", "completions"),
        ("closes-unannounced", "chat"),
    ] {
        let ran = Rig::new().quirks(quirks).workload(json!({"api": api, "save_responses": true})).completes();
        assert_eq!((ran.metric("output_tokens"), ran.warnings()), (16.0, vec![]), "{quirks}");
        assert_eq!(ran.bodies().len(), 3 + 4, "{quirks}");
        assert_eq!(
            ran.file("responses.jsonl").matches(r#""response":" né né né né""#).count(),
            4,
            "{quirks}"
        );
    }
}

#[test]
fn reasoning_is_output_and_is_saved_apart() {
    let ran =
        Rig::new().quirks("reasoning").workload(json!({"requests": 1, "save_responses": true})).completes();
    let saved: Value = serde_json::from_str(&ran.file("responses.jsonl")).unwrap();
    assert_eq!([&saved["reasoning"], &saved["response"]], [" né", " né né né"]);
    assert_eq!(ran.rows()[0]["chunks"], "4");
}

#[test]
fn without_usage_token_metrics_are_absent() {
    let ran = Rig::new().quirks("no-usage").completes();
    for name in ["input_tokens", "output_tokens", "output_tokens_per_second", "tpot_mean_seconds"] {
        assert!(!ran.has(name), "{name}");
    }
    assert!(ran.has("ttft_p50_seconds") && ran.has("itl_p50_seconds"));
    assert_eq!((ran.warnings(), ran.rows()[0]["output_tokens"].as_str()), (vec!["no_usage"], ""));
}

#[test]
fn a_short_answer_counts_as_it_came_and_is_flagged_only_at_a_fixed_length() {
    let fixed = Rig::new().prompts(&["!short"], 3).completes();
    assert_eq!((fixed.metric("output_tokens"), fixed.warnings()), (10.0, vec!["short_output"]));
    let natural =
        Rig::new().prompts(&["!short"], 3).workload(json!({"output_length": "natural"})).completes();
    assert_eq!((natural.metric("truncated_requests"), natural.warnings()), (2.0, vec![]));
    assert!(natural.bodies().iter().all(|body| body.get("ignore_eos").is_none()));
}

#[test]
fn cache_hits_and_repeats_are_flagged_unless_the_study_wants_the_cache() {
    let rig = || Rig::new().quirks("cached").prompts(&["same", "same"], 2);
    let ran = rig().completes();
    assert_eq!(
        (ran.metric("cached_input_tokens"), ran.warnings()),
        (8.0, vec!["repeated_prompts", "cache_hits"])
    );
    let wanted = json!({"kind": "openai", "command": ["mock", "--port", "{port}"], "prefix_cache": true});
    assert_eq!(rig().engine(wanted).completes().warnings(), [""; 0]);
}

#[test]
fn a_generator_that_cannot_keep_up_with_the_answers_says_so() {
    // The mock writes its chunks without a pause, and faster than they can be parsed.
    let flood = json!({"requests": null, "duration_seconds": 1.5, "concurrency": 8, "max_tokens": 2000,
                       "input_tokens": 8, "warmup": 0});
    let ran = Rig::new().workload(flood).completes();
    assert!(ran.warnings().contains(&"load_generator_busy"), "{}", ran.node);
}
