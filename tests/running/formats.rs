//! A run folder of every released format opens whole.

use crate::prelude::*;

fn copy_of(format: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let kept = format!("{REPOSITORY}/tests/running/{format}");
    sandbox.launch(sandbox.program("cp", &["-r", &kept, "run"])).wait().exits(0);
    sandbox
}

/// Returns the status, which must hold all that the folder's manifest does.
fn assert_opens_whole(sandbox: &Sandbox) -> Value {
    let (then, now) = (sandbox.manifest(), sandbox.status());
    for (id, node) in then["nodes"].as_object().unwrap() {
        for (field, value) in node.as_object().unwrap() {
            assert_eq!(&now["nodes"][id][field], value, "{id}.{field}");
        }
    }
    now
}

#[test]
fn format_1_opens_whole_and_resumes() {
    let sandbox = copy_of("format-1");
    let now = assert_opens_whole(&sandbox);
    assert_eq!(statuses(&now, "experiment"), ["completed", "failed", "interrupted", "pending"]);
    sandbox.run(&["report", "run"]).exits(0);
    sandbox.write("go", "").resume(&["--root", ".", "--retry-failed"]).exits(0);
    assert_eq!(sandbox.ran(), "bab");
}

/// A search with a kept engine, replanned with `--assume`, and then interrupted.
#[test]
fn format_2_opens_whole_and_resumes() {
    let sandbox = copy_of("format-2");
    let now = assert_opens_whole(&sandbox);
    assert_eq!(statuses(&now, "experiment"), ["completed", "completed", "interrupted", "completed"]);
    sandbox.write("go", "").resume(&["--root", "."]).exits(0);
    assert_eq!(&sandbox.ran()[..1], "c");
    sandbox.run(&["report", "run"]).exits(0).prints("Lowest output_tokens: dtype=fp16 n=2");
}

#[test]
fn a_newer_format_is_refused_by_name() {
    for file in ["run/manifest.json", "run/run.json"] {
        let sandbox = copy_of("format-1");
        sandbox.write(file, sandbox.read(file).replacen("\"format\": 1", "\"format\": 99", 1));
        for command in ["status", "resume", "report"] {
            sandbox.run(&[command, "run"]).exits(2).says("format 99").says("upgrade llem");
        }
    }
    let sandbox = copy_of("format-1");
    let line = r#"{"opened":{"format":99}}"#;
    sandbox
        .write("run/journal/000009-main.log", format!("{:08x} {line}\n", crc32fast::hash(line.as_bytes())));
    sandbox.resume(&[]).exits(2).says("000009-main.log has format 99");
}
