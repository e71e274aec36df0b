//! Simulated hardware for a sandbox, and short ways to state a study and to check a result.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{REPOSITORY, Sandbox, nodes};

pub static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("simulated-driver");
    let build =
        Command::new("sh").arg(format!("{REPOSITORY}/tests/energy/driver/build.sh")).arg(&folder).status();
    assert!(build.unwrap().success(), "cannot build the simulated driver");
    folder
});

pub fn uuid(index: usize) -> String {
    format!("GPU-5100{index:04}-0000-0000-0000-000000000000")
}

pub trait Simulated {
    /// Adds GPUs that idle at 60 W and 35 °C, and puts `simgpu` on the path.
    fn gpus(self, count: usize) -> Self;
    /// Runs `simgpu` with these words.
    fn simgpu(&self, words: &str) -> String;
    /// The only experiment run of this name.
    fn result(&self, name: &str) -> Value;
}

impl Simulated for Sandbox {
    fn gpus(self, count: usize) -> Self {
        let (state, path) =
            (self.path("gpus"), format!("{}:{}", DRIVER.display(), std::env::var("PATH").unwrap()));
        let sandbox = self.env("LD_LIBRARY_PATH", &*DRIVER).env("SIMGPU_STATE", state).env("PATH", path);
        sandbox.simgpu(&format!("init {count}"));
        sandbox
    }

    #[track_caller]
    fn simgpu(&self, words: &str) -> String {
        let words: Vec<_> = words.split(' ').collect();
        self.launch(self.program("simgpu", &words)).wait().exits(0).stdout.trim().to_owned()
    }

    #[track_caller]
    fn result(&self, name: &str) -> Value {
        let manifest = self.manifest();
        nodes(&manifest, "experiment").into_iter().find(|node| node["name"] == name).unwrap().clone()
    }
}

pub fn shell(name: &str, script: &str) -> Value {
    json!({"name": name, "command": ["sh", "-ec", script]})
}

/// Adds fields to a record, and to the records inside it.
pub fn with(mut record: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        let merged = record[key].is_object() && value.is_object();
        record[key] = if merged { with(record[key].take(), value.clone()) } else { value.clone() };
    }
    record
}

/// A study without a baseline, unless `more` asks for one.
pub fn study(experiments: &[Value], more: Value) -> Sandbox {
    let study = json!({"name": "energy", "experiments": experiments, "measurement": {"baseline_seconds": 0}});
    Sandbox::with_study(with(study, more))
}

/// A study whose one experiment is named `it`.
pub fn script(script: &str, more: Value) -> Sandbox {
    study(&[shell("it", script)], more)
}

#[track_caller]
pub fn metric(node: &Value, name: &str) -> f64 {
    node["metrics"][name].as_f64().unwrap_or_else(|| panic!("no {name} in {node:#}"))
}

#[track_caller]
pub fn assert_near(node: &Value, name: &str, expected: f64, share: f64) {
    let found = metric(node, name);
    assert!((found - expected).abs() <= share * expected, "{name} is {found}, not {expected}, in {node:#}");
}

/// The metric holds this power over the window.
#[track_caller]
pub fn assert_watts(node: &Value, name: &str, watts: f64, share: f64) {
    assert_near(node, name, watts * metric(node, "window_seconds"), share);
}

#[track_caller]
pub fn assert_absent(node: &Value, names: &[&str]) {
    for name in names {
        assert!(node["metrics"].get(name).is_none(), "{name} should be absent from {node:#}");
    }
}

/// One warning has this code and holds this text.
#[track_caller]
pub fn assert_warns(node: &Value, code: &str, text: &str) {
    let matches =
        |warning: &Value| warning["code"] == code && warning["message"].as_str().unwrap().contains(text);
    assert!(node["warnings"].as_array().unwrap().iter().any(matches), "no {code} with {text:?} in {node:#}");
}

/// Keeps RAPL counters running under the sandbox's sysfs until it is dropped.
pub struct Rapl(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Rapl {
    /// Each zone is a folder under `class/powercap`, its name and its watts.
    pub fn start(sandbox: &Sandbox, range_joules: u64, zones: &[(&str, &str, f64)]) -> Self {
        let range = range_joules * 1_000_000;
        let mut counters = Vec::new();
        for (folder, name, watts) in zones {
            let folder = format!("sys/class/powercap/{folder}");
            sandbox.write(&format!("{folder}/name"), format!("{name}\n"));
            sandbox.write(&format!("{folder}/max_energy_range_uj"), format!("{range}\n"));
            sandbox.write(&format!("{folder}/energy_uj"), "0\n");
            counters.push((sandbox.path(folder), *watts));
        }
        let ((stop, stopped), began) = (mpsc::channel(), Instant::now());
        let count = move || {
            while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
                for (folder, watts) in &counters {
                    let microjoules = (began.elapsed().as_secs_f64() * watts * 1e6) as u64 % range;
                    fs::write(folder.join("next"), format!("{microjoules}\n")).unwrap();
                    fs::rename(folder.join("next"), folder.join("energy_uj")).unwrap();
                }
            }
        };
        Self(Some((stop, std::thread::spawn(count))))
    }

    /// One package of 50 W.
    pub fn package(sandbox: &Sandbox) -> Self {
        Self::start(sandbox, 262_143, &[("intel-rapl:0", "package-0", 50.0)])
    }
}

impl Drop for Rapl {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

pub fn hwmon(sandbox: &Sandbox, number: usize, driver: &str, files: &[(&str, &str)]) {
    for (file, content) in files.iter().chain(&[("name", driver)]) {
        sandbox.write(&format!("sys/class/hwmon/hwmon{number}/{file}"), format!("{content}\n"));
    }
}

/// One column of a CSV file in a node's folder; None for an empty cell.
#[track_caller]
pub fn column(sandbox: &Sandbox, node: &Value, file: &str, name: &str) -> Vec<Option<f64>> {
    let path = sandbox.path("run").join(node["dir"].as_str().unwrap()).join(file);
    let mut reader = csv::Reader::from_path(path).unwrap();
    let at = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
    let cell = |row: csv::StringRecord| (!row[at].is_empty()).then(|| row[at].parse().unwrap());
    reader.records().map(Result::unwrap).map(cell).collect()
}

/// Gives the sandbox one GPU of 100 W, under a driver that lacks all but the oldest calls.
pub fn with_old_driver(sandbox: Sandbox) -> Sandbox {
    let (source, folder) = (format!("{REPOSITORY}/tests/energy/driver/old.c"), sandbox.path("."));
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o", "libnvidia-ml.so.1", &source]).current_dir(&folder);
    assert!(cc.status().unwrap().success(), "cannot build the old simulated driver");
    sandbox.env("LD_LIBRARY_PATH", folder)
}
