//! DCGM exporters as meters, against mock exporters whose energy is known.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Value, json};

use crate::rig::*;
use crate::support::{Sandbox, warning_codes};

/// Two GPUs of 100 and 200 W, whose page refreshes at this pace. It answers with an error while the
/// file `down` exists. Its timestamps are years off.
fn exporter(name: &'static str, refresh_seconds: f64, down: PathBuf) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/metrics", listener.local_addr().unwrap());
    let began = Instant::now();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            let seconds = (began.elapsed().as_secs_f64() / refresh_seconds).floor() * refresh_seconds;
            let gpu = |index: u32| {
                let (labels, watts) =
                    (format!(r#"{{gpu="{index}",UUID="GPU-{name}-{index}"}}"#), f64::from(index + 1) * 100.0);
                let millijoules = 5e9 + watts * seconds * 1e3;
                format!(
                    "DCGM_FI_DEV_POWER_USAGE{labels} {watts}\nDCGM_FI_DEV_GPU_TEMP{labels} 4{index}\n\
                     DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{labels} {millijoules:.0} 1000000000000\n"
                )
            };
            let status = if down.exists() { "503 Service Unavailable" } else { "200 OK" };
            // llem may have ended in the middle of a request.
            let _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{}{}", gpu(0), gpu(1));
        }
    });
    json!({"name": name, "url": url})
}

fn measured_by(experiments: &[Value], measurement: impl FnOnce(&Sandbox) -> Value) -> Sandbox {
    let sandbox = Sandbox::new();
    let measurement = with(json!({"baseline_seconds": 0}), measurement(&sandbox));
    sandbox.write(
        "study.json",
        json!({"name": "hosts", "experiments": experiments, "measurement": measurement}).to_string(),
    );
    sandbox
}

#[test]
fn several_hosts_add_up_and_one_that_does_not_answer_leaves_the_sum_absent() {
    let experiments = [shell("both", "sleep 5"), shell("one", "sleep 1; touch down; sleep 1")];
    let sandbox = measured_by(&experiments, |sandbox| {
        let second = with(exporter("b", 0.25, sandbox.path("down")), json!({"gpus": ["GPU-b-1"]}));
        json!({"meters": [exporter("a", 0.2, sandbox.path("never")), second]})
    });
    sandbox.exec().exits(0);
    assert_eq!(sandbox.manifest()["energy_scope"], json!(["meter.a", "meter.b"]));
    let both = sandbox.result("both");
    for (name, watts) in [("meter.a.joules", 300.0), ("meter.b.joules", 200.0), ("energy_joules", 500.0)] {
        assert_watts(&both, name, watts, 0.05);
    }
    assert_eq!((metric(&both, "charged_gpus"), metric(&both, "peak_celsius")), (3.0, 41.0));
    assert_eq!(warning_codes(&both), [""; 0]);
    assert!((0.15..0.25).contains(&both["meters"][0]["pace_seconds"].as_f64().unwrap()), "{both:#}");

    let one = sandbox.result("one");
    assert_watts(&one, "meter.a.joules", 300.0, 0.15);
    assert_absent(&one, &["meter.b.joules", "energy_joules"]);
    assert_warns(&one, "sensor_failed", "503 Service Unavailable");
}

#[test]
fn a_page_that_refreshes_too_slowly_for_the_window_gives_no_number() {
    let sandbox = measured_by(
        &[shell("it", "sleep 0.5")],
        |sandbox| json!({"meters": [exporter("a", 2.2, sandbox.path("never"))]}),
    );
    sandbox.exec().exits(0).says("--collect-interval");
    assert_absent(&sandbox.result("it"), &["meter.a.joules", "energy_joules"]);
    assert_warns(&sandbox.result("it"), "slow_refresh", "the page of meter.a stays the same for 2");
}

#[test]
fn a_gpu_that_is_not_on_the_page_or_is_on_two_is_named() {
    let wrong = measured_by(
        &[shell("it", "true")],
        |sandbox| json!({"require_energy": true, "meters": [with(exporter("a", 0.1, sandbox.path("never")), json!({"gpus": ["GPU-z"]}))]}),
    );
    wrong.exec().exits(2).says("\"GPU-z\", which is not one GPU of its page; that has GPU-a-0, GPU-a-1");

    let twice = measured_by(&[shell("it", "true")], |sandbox| {
        let meter = exporter("a", 0.1, sandbox.path("never"));
        json!({"meters": [meter.clone(), with(meter, json!({"name": "b"}))]})
    });
    twice.exec().exits(0);
    assert_warns(&twice.result("it"), "counted_twice", "GPU-a-0 is measured by both meter.a and meter.b");
}
