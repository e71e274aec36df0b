//! `report --format command`: each script is run, with programs that write down what they get.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::forge::{Forge, sweep, took};
use crate::scenes::{AWKWARD, report, three};
use crate::support::Sandbox;

/// The second of two experiments wins, and has these fields.
fn won_by(fields: Value) -> Sandbox {
    let mut experiments = sweep(json!({"n": [1, 2]}));
    experiments[1].as_object_mut().unwrap().remove("command");
    experiments[1].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    if fields.get("engine").is_some() {
        experiments[1]["workload"] = json!({"requests": 1});
    }
    Forge::new(experiments, 2).run(|run| took(run.noisy(3.0 - run.number("n"), 0.001)))
}

/// Each call's program, its variable `SHOWN` and its arguments.
fn calls(sandbox: Sandbox, programs: &[&str]) -> Vec<Vec<String>> {
    let log = sandbox.path("calls");
    for program in programs.iter().map(|name| format!("bin/{name}")) {
        let body = format!(
            "#!/bin/sh\nprintf '%s\\001' \"${{0##*/}}\" \"$SHOWN\" \"$@\" >>{0}\nprintf '\\002' >>{0}",
            log.display()
        );
        std::fs::set_permissions(
            sandbox.write(&program, body).path(&program),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    report(&sandbox, &["--output", "serve.sh"]);
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    let sandbox = sandbox.env("PATH", path);
    sandbox.launch(sandbox.program("./serve.sh", &[])).wait().exits(0);
    let words = |call: &str| call.split_terminator('\u{1}').map(String::from).collect();
    sandbox.read("calls").split_terminator('\u{2}').map(words).collect()
}

fn vllm(args: Value) -> Value {
    json!({"kind": "vllm", "model": "small", "args": args})
}

#[test]
fn it_sets_the_gpu_and_starts_the_winners_engine() {
    let gpu = json!({"clock_mhz": 1230, "power_limit_watts": 250});
    let sandbox =
        won_by(json!({"engine": vllm(json!(["--max-num-seqs", "64"])), "gpu": gpu, "env": {"SHOWN": "1"}}));
    let calls =
        calls(sandbox.env("PORT", "8123").env("CUDA_VISIBLE_DEVICES", "2,3"), &["nvidia-smi", "vllm"]);
    let calls = Vec::from_iter(calls.iter().map(|call| call.join(" ")));
    assert_eq!(calls[..2], ["nvidia-smi  -i 2,3 -pl 250", "nvidia-smi  -i 2,3 -lgc 1230,1230"]);
    assert!(calls[2].starts_with("vllm 1 serve small ") && calls[2].contains(" --port 8123 "), "{calls:?}");
    assert!(calls[2].ends_with(" --max-num-seqs 64"), "{calls:?}");
}

#[test]
fn users_text_stays_text() {
    let words = [&AWKWARD[..], &["$(exit 1)`exit 1`", "", "~", "{port}"]].concat();
    let fields = json!({"name": "a\nexit 1", "command": ([&["tool"], &words[..]].concat()), "env": {"SHOWN": words[5], "odd.name": "'"}});
    assert_eq!(calls(won_by(fields), &["tool"]), [[&["tool", words[5]], &words[..]].concat()]);
}

#[test]
fn a_secret_comes_from_the_callers_variables() {
    let engine = vllm(json!(["--api-key", "S3cr3t-one", "--db=postgres://me:S3cr3t-two@host/a"]));
    let sandbox = won_by(json!({"engine": engine, "env": {"HF_TOKEN": "S3cr3t-three"}}));
    let script = report(&sandbox, &["--format", "command"]);
    assert!(!script.contains("S3cr3t"), "{script}");
    assert!(
        sandbox.launch(sandbox.program("sh", &["-c", &script])).wait().stderr.contains("export it first")
    );
    let sandbox = sandbox.env("HF_TOKEN", "t").env("SECRET_2", "a b").env("SECRET_3", "c");
    assert!(
        calls(sandbox, &["vllm"])[0]
            .ends_with(&["--api-key", "a b", "--db=postgres://me:c@host/a"].map(String::from))
    );
}

#[test]
fn a_secret_in_the_models_address_stays_out() {
    let sandbox = won_by(json!({"engine": {"kind": "vllm", "model": "s3://me:S3cr3t@host/small"}}));
    let script = report(&sandbox, &["--format", "command"]);
    assert!(!script.contains("S3cr3t") && script.contains("\"$SECRET_1\"@host/small"), "{script}");
}

#[test]
fn an_engine_starts_in_its_container() {
    let sandbox = won_by(json!({"engine": vllm(json!([])), "container": {"image": "vllm/vllm-openai"}}));
    let call = calls(sandbox.env("HOME", "/home/me"), &["docker"])[0].join(" ");
    assert!(
        call.starts_with("docker  run --rm ")
            && call.contains(" vllm/vllm-openai ")
            && call.contains(" vllm serve small "),
        "{call}"
    );
}

#[test]
fn tensorrt_gets_its_file_of_options() {
    let sandbox = won_by(json!({"engine": {"kind": "tensorrt_llm", "model": "small"}}));
    let temporary = tempfile::tempdir().unwrap();
    let call = calls(sandbox.env("TMPDIR", temporary.path().to_str().unwrap()), &["trtllm-serve"]).remove(0);
    assert!(std::fs::read_to_string(call.last().unwrap()).unwrap().contains("enable_block_reuse: false"));
}

#[test]
fn without_one_winner_that_llem_started_there_is_no_script() {
    let running = won_by(json!({"engine": {"kind": "openai", "url": "http://127.0.0.1:1"}}));
    for (sandbox, flags, reason) in [
        (&running, &[][..], "llem did not start its server"),
        (&running, &["--by", "n"], "--where n=1"),
        (&three(), &["--where", "wall_seconds<0.1"], "no one experiment is best"),
    ] {
        sandbox
            .write("serve.sh", "mine")
            .run(&[&["report", "run", "-o", "serve.sh"], flags].concat())
            .exits(2)
            .says(reason);
        assert_eq!(sandbox.read("serve.sh"), "mine");
    }
}

#[test]
fn the_flag_that_it_suggests_chooses_a_group_whose_value_has_a_space() {
    let sandbox = Forge::new(sweep(json!({"model": ["very small", "large"]})), 1).run(|_| took(1.0));
    let script = ["report", "run", "--format", "command", "--by", "model"];
    sandbox.run(&script).exits(2).says("as with --where 'model=very small', or");
    sandbox.run(&[&script[..], &["--where", "model=very small"]].concat()).exits(0);
}

#[test]
fn it_names_the_winner_and_its_tie_although_the_report_leads_with_an_effect() {
    let sandbox = Forge::new(sweep(json!({"idle": [1, 2], "n": [1, 2]})), 3)
        .run(|run| took(run.number("n") + [0.0, 0.02, 0.01][(run.cycle + run.number("idle") as usize) % 3]));
    assert!(report(&sandbox, &[]).contains("\n\n- With n=2, "));
    let script = report(&sandbox, &["--format", "command"]);
    assert!(script.starts_with("#!/bin/sh\n# Lowest wall time: idle="), "{script}");
    assert!(script.contains("\n# Cannot be told from it: idle="), "{script}");
}
