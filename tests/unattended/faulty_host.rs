//! Builds `faulty_host.c`, and loads it into a sandbox's llem.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::prelude::*;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faulty-host.so");
    let source = format!("{REPOSITORY}/tests/unattended/faulty_host.c");
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-Wall", "-shared", "-fPIC", &source, "-ldl", "-o"]).arg(&library);
    assert!(cc.status().unwrap().success(), "cannot build {source}");
    library
});

/// Faults are possible in `run`, and none is asked for yet.
pub fn on_faulty_host(sandbox: Sandbox) -> Sandbox {
    let run = sandbox.path("").canonicalize().unwrap().join("run");
    sandbox.env("LD_PRELOAD", &*LIBRARY).env("FAULT_DIR", run)
}
