//! The makers' own SGLang and vLLM, which are too large for CI.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};

use crate::kept::{kept, prompt, runs, starts};
use crate::rig::{Rig, attempt_file, metric};
use crate::support::{REPOSITORY, Sandbox, warning_codes};

fn programs(venv: &str) -> PathBuf {
    let cache = env::var_os("LLEM_TEST_MAKERS").expect("run this through .ci/real/opt-in/sglang-and-vllm.sh");
    PathBuf::from(cache).join(venv).join("bin")
}

/// These take longer than the sandbox's own ways of running a command would wait.
fn run_to_the_end(sandbox: &Sandbox, program: &str, args: &[&str]) {
    let output = sandbox.program(program, args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs SGLang: see .ci/real/opt-in/sglang-and-vllm.sh"]
fn sglang_is_kept_with_its_cache_cleared_and_stops_without_a_crash() {
    let shared_memory =
        || BTreeSet::from_iter(fs::read_dir("/dev/shm").unwrap().map(|file| file.unwrap().path()));
    let before = shared_memory();
    let args =
        "--device cpu --attention-backend torch_native --max-total-tokens 8192 --disable-overlap-schedule";
    let engine = json!({"kind": "sglang", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "prefix_cache": true,
        "args": Vec::from_iter(args.split(' ')), "ready_timeout_seconds": 1800});
    let path = format!("{}:/usr/bin:/bin", programs("sglang").display());
    let rig = Rig::new().engine(engine).set("env", json!({"PATH": path, "SGLANG_USE_CPU_ENGINE": "1"}));
    let sent = |times: u32| {
        prompt(&rig, "Tell me about the sea and all that lives in it", json!({"requests": times}))
    };
    let changes = [sent(2), sent(1), sent(1)];
    let sandbox = kept(rig, &changes, json!({}));
    run_to_the_end(&sandbox, crate::support::LLEM, &["exec", "study.json", "--out", "run"]);

    let runs = runs(&sandbox);
    let cached: Vec<bool> = runs.iter().map(|run| metric(run, "cached_input_tokens") > 0.0).collect();
    assert_eq!((starts(&sandbox), cached), (vec![1, 1, 1], vec![true, false, false]));
    assert_eq!((metric(&runs[2], "output_tokens"), warning_codes(&runs[2])), (4.0, vec![]));
    assert!(runs[2]["engine_version"].as_str().unwrap().starts_with("1."));
    let log = attempt_file(&sandbox, &runs[2], "engine.log");
    assert!(log.contains("SIGTERM") && !log.contains("crash") && !log.contains("Traceback"), "{log}");
    assert_eq!((shared_memory(), sandbox.strays()), (before, vec![]));
}

#[test]
#[ignore = "needs vLLM: see .ci/real/opt-in/sglang-and-vllm.sh"]
fn vllms_own_parsers_take_the_presets_command_lines_and_requests() {
    let (mut command_lines, mut bodies) = (Vec::<Vec<String>>::new(), Vec::new());
    for (prefix_cache, workload) in [
        (false, json!({"temperature": 0.7, "system": "Be brief."})),
        (true, json!({"api": "completions", "output_length": "natural"})),
    ] {
        let engine = json!({"kind": "vllm", "model": "org/m", "prefix_cache": prefix_cache});
        let ran = Rig::new().installed_as("vllm").engine(engine).workload(workload).completes();
        command_lines.push(ran.logged("ARGS ")[0].split(' ').map(String::from).collect());
        bodies.push(ran.bodies().remove(0));
    }
    // The last of each is wrong, to show that the parsers object.
    command_lines.push(["serve", "m", "--no-such-flag"].map(String::from).into());
    bodies.push(crate::support::scripts::with(bodies[0].clone(), json!({"ignore_eoss": true})));

    let sandbox = Sandbox::new().env("VLLM_TARGET_DEVICE", "cpu");
    sandbox.write("given.json", json!({"command_lines": command_lines, "bodies": bodies}).to_string());
    let script = format!("{REPOSITORY}/tests/engines/vllm_parser.py");
    run_to_the_end(
        &sandbox,
        programs("vllm").join("python").to_str().unwrap(),
        &[&script, "given.json", "read.json"],
    );
    let served =
        |cache: Value| json!({"model_tag": "org/m", "host": "127.0.0.1", "enable_prefix_caching": cache});
    assert_eq!(
        serde_json::from_str::<Value>(&sandbox.read("read.json")).unwrap(),
        json!({"command_lines": [served(json!(false)), served(json!(null)), null], "bodies": [[], [], ["ignore_eoss"]]})
    );
}
