//! The container functions, against scripts that stand in for Docker, Podman and Apptainer.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{REPOSITORY, Sandbox, nodes};
use crate::{DHALL, NICKEL, plan};

const TOOLS: [&str; 3] = ["docker", "podman", "apptainer"];

/// Logs its words between bars, and runs what follows the image.
const STAND_IN: &str = r#"#!/bin/sh
(IFS='|'; echo "$*|cache=$HF_HOME|visible=${APPTAINERENV_CUDA_VISIBLE_DEVICES-unset}|" >> calls)
[ "$1" = rm ] && exit
while [ "$1" != the-image ]; do shift; done
shift
exec "$@"
"#;

fn with_tool(tool: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("bin/{tool}"), STAND_IN);
    fs::set_permissions(sandbox.path(format!("bin/{tool}")), fs::Permissions::from_mode(0o755)).unwrap();
    let (bin, cache) = (sandbox.path("bin"), sandbox.path("model cache"));
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    sandbox.env("PATH", path).env("HF_HOME", cache).env("HF_TOKEN", "hf_secret")
}

#[test]
fn an_engine_runs_in_its_image_and_each_container_is_removed_by_its_own_name() {
    let builder = Sandbox::new();
    let source = format!("{REPOSITORY}/tests/engines/mock_engine.rs");
    let rustc = builder.program("rustc", &["--edition", "2024", &source, "-o", "vllm"]);
    builder.launch(rustc).wait().exits(0);
    for tool in TOOLS {
        let sandbox = with_tool(tool);
        std::os::unix::fs::symlink(builder.path("vllm"), sandbox.path("bin/vllm")).unwrap();
        let experiment = r#"{ engine = { kind = 'vllm, model = "m" }, env.MODE = "fast",
            workload = { requests = 2, max_tokens = 4 }, cleanup = ["sh", "-c", "echo own >> cleaned"] }"#;
        let contained =
            format!("llem.{tool} {{ image = \"the-image\", mounts = [\"/my data\"] }} {experiment}");
        sandbox.write(
            "study.ncl",
            format!("{NICKEL} {{ name = \"s\", execution.cycles = 2, experiments = [{contained}] }}"),
        );
        sandbox.run(&["exec", "--out", "run"]).exits(0);

        let manifest = sandbox.manifest();
        let metrics = &nodes(&manifest, "experiment")[0]["metrics"];
        assert_eq!(metrics["output_tokens"], 8);
        assert_eq!(metrics.get("cpu_seconds").is_some(), tool == "apptainer");
        assert_eq!(sandbox.read("cleaned"), "own\nown\n");

        let log = sandbox.read("calls");
        let (cache, here) = (sandbox.path("model cache"), sandbox.path("").canonicalize().unwrap());
        let (cache, here) = (cache.display(), here.display());
        assert!(log.contains("|/my data:/my data|") && log.contains("|--host|127.0.0.1|"), "{log}");
        assert!(log.contains(&format!("|cache={cache}|")) && !log.contains("hf_secret"), "{log}");
        assert!(["--gpus", "--device", "--nv"].iter().all(|flag| !log.contains(flag)), "{log}");
        if tool == "apptainer" {
            assert!(log.starts_with(&format!("exec|--bind|{cache}|--bind|{here}|--pwd|{here}|")), "{log}");
            continue;
        }
        assert!(
            log.starts_with(&format!(
                "run|--volume|{cache}:{cache}|--volume|{here}:{here}|--workdir|{here}|"
            )),
            "{log}"
        );
        for words in ["|--network|host|", "|--entrypoint||", "|--env|HF_TOKEN|", "|--env|MODE|"] {
            assert!(log.contains(words), "no {words} in {log}");
        }
        let named: Vec<_> =
            log.lines().filter_map(|line| line.split_once("|--name|")?.1.split('|').next()).collect();
        let removed = log
            .lines()
            .filter(|line| line.starts_with("rm|--force|"))
            .filter_map(|line| line.rsplit('|').nth(3));
        assert_eq!(removed.collect::<Vec<_>>(), named);
        let is_valid = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        assert!(named.len() == 2 && named[0] != named[1] && named.iter().all(is_valid), "{named:?}");
    }
}

#[test]
fn each_tool_is_given_the_gpus_in_its_own_way() {
    let expected: [&[&str]; 3] = [
        &["|--gpus|\"device=GPU-a,GPU-b\"|"],
        &["|--device|nvidia.com/gpu=GPU-a|", "|--device|nvidia.com/gpu=GPU-b|"],
        &["|--nv|", "|visible=GPU-a,GPU-b|"],
    ];
    for (tool, expected) in TOOLS.into_iter().zip(expected) {
        let sandbox = with_tool(tool);
        // There is no GPU, so the launcher runs as a plain command with its placeholder filled by hand.
        let study = format!(
            r#"{NICKEL} let contained = llem.{tool} {{ image = "the-image", cache = "here" }} {{ engine = {{}} }} in
            let words = std.array.map (std.string.replace "{{gpus}}" "GPU-a,GPU-b") contained.engine.launcher in
            {{ name = "s", experiments = [{{ command = words @ ["sh", "-c", "echo $SET > inside"], env.BASH_ENV = "profile" }}] }}"#
        );
        sandbox.write("study.ncl", study).write("profile", "export SET=by-bash").run(&["exec"]).exits(0);
        let log = sandbox.read("calls");
        assert!(expected.iter().all(|words| log.contains(words)) && log.contains("/here|"), "{log}");
        assert_eq!(sandbox.read("inside"), "by-bash\n");
    }
}

/// The launchers are part of these IDs: changing one makes users' finished runs look new.
#[test]
fn both_languages_make_the_same_launchers_as_ever() {
    let [nickel, dhall] = [
        r#"llem.TOOL { image = "i", cache = "c", mounts = ["/m"], args = ["-a"] }
           { name = "TOOL", engine = { kind = 'vllm, model = "m", launcher = ["nice"] }, env = { B = "1", A = "2" } }"#,
        r#"llem.TOOL llem.Container::{ image = "i", cache = "c", mounts = [ "/m" ], args = [ "-a" ] }
           llem.Experiment::{ name = "TOOL", engine, env = toMap { B = "1", A = "2" } }"#,
    ]
    .map(|each| TOOLS.map(|tool| each.replace("TOOL", tool)).join(", "));
    let engine = r#"let engine = Some llem.Engine::{ kind = llem.EngineKind.vllm, model = Some "m", launcher = [ "nice" ] }"#;
    let nickel = plan("study.ncl", &format!("{NICKEL} {{ name = \"s\", experiments = [{nickel}] }}"));
    assert_eq!(
        plan("study.dhall", &format!("{DHALL} {engine} in {{ name = \"s\", experiments = [ {dhall} ] }}")),
        nickel
    );
    let ids: Vec<_> = nickel["nodes"].as_array().unwrap().iter().map(|node| &node["id"]).collect();
    assert_eq!(ids, ["docker-2481de3e9d87-c1", "podman-fc0713d7663d-c1", "apptainer-913615391ee8-c1"]);
}
