//! An engine is started, waited for and stopped, whatever it does.

use serde_json::json;

use crate::rig::{Ran, Rig, wait_for_request};
use crate::support::{Signal, is_alive, nodes, warning_codes};

#[test]
fn a_missing_engine_says_how_to_install_it() {
    let rig = Rig::new();
    let only_mocks = rig.sandbox.path("bin");
    let rig = rig.env("PATH", only_mocks.to_str().unwrap()).engine(json!({"kind": "vllm", "model": "m"}));
    rig.fails("`vllm` was not found on PATH; install it (`pip install vllm`)");
}

#[test]
fn an_engine_that_exits_fails_at_once_with_the_end_of_its_log() {
    let ran = Rig::new()
        .shell_engine("seq 500; echo no such model >&2; exit 3 # {port}")
        .fails("exited with status 3");
    assert!(ran.file("engine.log").starts_with("1\n2\n"));
    ran.output.says("no such model");
    Rig::new().shell_engine("exit 0 # {port}").fails("exited with status 0");
}

#[test]
fn the_cause_of_a_failed_start_is_shown_once_however_far_up_the_log_it_is() {
    let script = "echo '(Core pid=7) ValueError: too long a context'; seq 97; \
                  echo 'RuntimeError: Engine core initialization failed. See root cause above.'; exit 1 # {port}";
    let ran = Rig::new().shell_engine(script).fails("exited with status 1: ValueError: too long a context");
    assert_eq!(ran.warnings(), [""; 0]);
    let live = ran.output.stderr.split("\n\n").next().unwrap();
    assert_eq!(live.matches("too long a context").count(), 1, "{}", ran.output.stderr);
}

#[test]
fn memory_is_blamed_only_on_evidence() {
    let harmless = "echo 'Capture fewer graphs to avoid out of memory'";
    let ran = Rig::new().shell_engine(&format!("{harmless}; kill -9 $$ # {{port}}")).fails("SIGKILL");
    assert_eq!(ran.node["error"], "the server was killed by SIGKILL");
    Rig::new().shell_engine(&format!("{harmless}; sleep 11; exec mock --port {{port}}")).completes();
}

#[test]
fn an_engine_that_never_gets_ready_is_stopped_at_the_limit() {
    let engine =
        json!({"kind": "openai", "command": ["mock", "--port", "{port}"], "ready_timeout_seconds": 2});
    let ran = Rig::new().quirks("never-ready").engine(engine).fails("not ready after 2s");
    ran.assert_mocks_are_gone();
    ran.output.says("HTTP 503: Loading model").says("loading weights");
}

#[test]
fn another_server_on_the_port_is_never_measured() {
    let rig = Rig::new().shell_engine("echo {port} >given; until [ -e go ]; do sleep 0.05; done; exit 1");
    let llem = rig.write_study(json!({})).start();
    let _stranger = rig.serve(&rig.sandbox.wait_for_file("given"));
    // A second poll shows that the first answer was not believed.
    wait_for_request(&rig.sandbox, "GET /v1/models \nGET /v1/models \nGET /v1/models \n");
    rig.sandbox.write("go", "");
    assert!(Ran::first(rig.sandbox, llem.wait().exits(1)).bodies().is_empty());
}

#[test]
fn an_engine_behind_a_script_that_hides_its_client_is_measured_with_a_warning() {
    let rig = Rig::new().script("docker", "echo $1 >given; sleep 600").script("serve", "docker $1");
    let rig = rig.engine(json!({"kind": "openai", "command": ["serve", "{port}"]}));
    let llem = rig.write_study(json!({})).start();
    let _container = rig.serve(&rig.sandbox.wait_for_file("given"));
    assert_eq!(Ran::first(rig.sandbox, llem.wait().exits(0)).warnings(), ["engine_outside_tree"]);
}

#[test]
fn an_engine_that_hangs_out_of_memory_is_not_waited_for_to_the_limit() {
    let script = "echo 'torch.OutOfMemoryError: CUDA out of memory'; sleep 600 # {port}";
    Rig::new().shell_engine(script).fails("ran out of memory: torch.OutOfMemoryError");
}

#[test]
fn a_daemon_and_a_worker_that_ignores_sigterm_are_ended_too() {
    let script = "trap '' TERM; setsid sleep 600 & echo $! >worker; trap - TERM; setsid mock --port {port} &";
    let ran = Rig::new().shell_engine(script).completes();
    ran.assert_mocks_are_gone();
    assert!(!is_alive(ran.sandbox.wait_for_file("worker").parse().unwrap()));
}

#[test]
fn only_the_files_that_engines_are_known_to_leak_are_removed_from_shared_memory() {
    let script = "echo $$ >pid; touch /dev/shm/__KMP_REGISTERED_LIB_$$_$(id -u) /dev/shm/model-$$; exec mock --port {port}";
    let pid = Rig::new().shell_engine(script).completes().sandbox.wait_for_file("pid");
    std::fs::remove_file(format!("/dev/shm/model-{pid}")).unwrap();
    let openmp = format!("/dev/shm/__KMP_REGISTERED_LIB_{pid}_{}", nix::unistd::getuid());
    assert!(!std::path::Path::new(&openmp).exists());
}

#[test]
fn an_interrupt_under_load_leaves_no_engine_and_no_result() {
    let rig = Rig::new().prompts(&["!hang"], 2);
    let llem = rig.write_study(json!({})).start();
    wait_for_request(&rig.sandbox, "!hang");
    llem.signal(Signal::SIGINT);
    let ran = Ran::first(rig.sandbox, llem.wait().exits(130));
    assert_eq!((ran.node["status"].as_str(), ran.has("output_tokens")), (Some("interrupted"), false));
    ran.assert_mocks_are_gone();
}

#[test]
fn tokens_are_progress_and_a_hung_request_is_a_stall() {
    let slow = json!({"requests": 1, "warmup": 0, "max_tokens": 50});
    Rig::new().timing(0, 100).workload(slow).set("stall_seconds", json!(4)).completes();
    Rig::new().prompts(&["!hang"], 1).set("stall_seconds", json!(2)).fails("stalled");
}

#[test]
fn a_version_that_changes_during_the_run_is_flagged() {
    let rig = Rig::new().env("MOCK_VERSION_FILE", "version");
    let rig = rig.set("prepare", json!(["sh", "-c", "echo 0.$LLEM_CYCLE >version"]));
    rig.write_study(json!({"execution": {"cycles": 2}})).exec().exits(0);
    let manifest = rig.sandbox.manifest();
    let codes: Vec<_> = nodes(&manifest, "experiment").into_iter().map(warning_codes).collect();
    assert_eq!(codes, [vec![], vec!["engine_version_changed"]]);
}
