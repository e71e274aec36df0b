//! A server at a `url`, and its API key.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::rig::{Ran, Rig};
use crate::support::is_alive;

const KEY: &str = "sk-not-a-real-key-41c7";

#[test]
fn a_running_server_is_used_and_left_alone() {
    let rig = Rig::new();
    let (server, port) = rig.serve("0");
    // A proxy is for other hosts. This one would be the mock again, which knows no such path.
    let rig = rig.env("http_proxy", &format!("http://127.0.0.1:{port}"));
    let ran =
        rig.engine(json!({"kind": "openai", "url": format!("http://127.0.0.1:{port}/v1/")})).completes();
    assert_eq!(ran.metric("output_tokens"), 16.0);
    for name in ["cpu_seconds", "max_rss_bytes", "startup_seconds", "phase.startup.seconds"] {
        assert!(!ran.has(name), "{name}");
    }
    assert!(is_alive(server.pid()));
}

#[test]
fn a_server_that_stays_unready_is_named() {
    let rig = Rig::new().quirks("never-ready");
    let (_server, port) = rig.serve("0");
    let url = format!("http://127.0.0.1:{port}");
    rig.engine(json!({"kind": "openai", "url": url, "ready_timeout_seconds": 1}))
        .fails(&format!("{url}/v1/models"));
}

fn any_file_holds(dir: &Path, text: &str) -> bool {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).any(|path| match path {
        path if path.is_dir() => any_file_holds(&path, text),
        path => path.is_file() && String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text),
    })
}

#[track_caller]
fn assert_key_is_nowhere(ran: &Ran) {
    assert!(any_file_holds(&ran.sandbox.path("run"), "[API key]"), "the server never gave it away");
    assert!(!any_file_holds(&ran.sandbox.path("run"), KEY));
    assert!(!ran.output.stdout.contains(KEY) && !ran.output.stderr.contains(KEY));
}

#[test]
fn the_key_is_sent_but_reaches_no_file_even_if_the_server_logs_and_echoes_it() {
    let engine = json!({"kind": "openai", "command": ["mock", "--port", "{port}"], "api_key_env": "MY_KEY"});
    let rig = Rig::new().env("MOCK_KEY", KEY).env("MY_KEY", KEY).engine(engine);
    let ran = rig.prompts(&["!500"], 20).workload(json!({"save_responses": true})).completes();
    assert!(ran.file("engine.log").contains("[API key]") && ran.file("requests.csv").contains("[API key]"));
    assert_key_is_nowhere(&ran);
}

#[test]
fn a_wrong_or_missing_key_fails_at_once() {
    let at_url = |rig: Rig| {
        let (server, port) = rig.serve("0");
        let url = format!("http://127.0.0.1:{port}");
        (
            server,
            rig.engine(
                json!({"kind": "openai", "url": url, "api_key_env": "MY_KEY", "ready_timeout_seconds": 600}),
            ),
        )
    };
    let (_server, rig) = at_url(Rig::new().env("MOCK_KEY", "another").env("MY_KEY", KEY));
    assert_key_is_nowhere(&rig.fails("HTTP 401"));
    let (_server, rig) = at_url(Rig::new());
    rig.write_study(json!({})).exec().exits(2).says("export MY_KEY");
}

#[test]
fn a_missing_or_blank_key_is_refused_before_any_run() {
    let engine = json!({"kind": "openai", "command": ["mock", "--port", "{port}"], "api_key_env": "MY_KEY"});
    for rig in [Rig::new(), Rig::new().env("MY_KEY", " ")] {
        rig.engine(engine.clone()).write_study(json!({})).exec().exits(2).says("export MY_KEY first");
    }
}

#[test]
fn a_short_key_that_an_answer_holds_by_chance_does_not_change_what_is_scored() {
    let engine = json!({"kind": "openai", "command": ["mock", "--port", "{port}"], "api_key_env": "MY_KEY"});
    let ran =
        Rig::new().env("MY_KEY", "n").engine(engine).workload(json!({"save_responses": true})).completes();
    assert_eq!(ran.file("responses.jsonl").matches(r#""response":" né né né né""#).count(), 4);
}
