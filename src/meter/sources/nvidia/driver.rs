//! Reaching NVIDIA's driver, which may be missing, broken or hung.

use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device as Handle, Nvml};
use parking_lot::Mutex;

use crate::meter::sources::found::Missing;

pub const MILLI: f64 = 1e3;
/// Without persistence mode, a driver takes seconds to wake each GPU.
const PATIENCE: Duration = Duration::from_secs(20);

/// Never shut down: a sampler may be inside the driver for ever, and the process's end frees it all.
static NVML: LazyLock<Result<Nvml, NvmlError>> = LazyLock::new(Nvml::init);

/// Driver calls on a thread of their own, which is left behind if they hang.
pub struct Pending<T> {
    answer: mpsc::Receiver<T>,
    deadline: Instant,
}

impl<T: Send + 'static> Pending<T> {
    pub fn start(calls: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, answer) = mpsc::channel();
        let calls = Arc::new(Mutex::new(Some(calls)));
        // The answer has no reader once the deadline has passed.
        let make_calls = move || drop(calls.lock().take().map(|calls| sender.send(calls())));
        // A host with no room for another thread is no reason to leave a GPU capped.
        if std::thread::Builder::new().name("driver".into()).spawn(make_calls.clone()).is_err() {
            make_calls();
        }
        Self { answer, deadline: Instant::now() + PATIENCE }
    }

    pub fn wait(self) -> anyhow::Result<T> {
        let answer = self.answer.recv_timeout(self.deadline.saturating_duration_since(Instant::now()));
        answer.map_err(|_| anyhow!("the NVIDIA driver did not answer in {}s", PATIENCE.as_secs()))
    }
}

pub fn with_driver<T: Send + 'static>(
    calls: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    Pending::start(calls)
        .wait()
        .map_err(|error| anyhow!("{error}; check it with `nvidia-smi` and `dmesg`"))?
}

pub(super) fn version() -> Option<String> {
    NVML.as_ref().ok()?.sys_driver_version().ok()
}

/// A GPU's UUID and handle, or why the driver cannot give them.
type Listed = Result<(String, Handle<'static>), NvmlError>;

/// Every GPU by its index, but those that a cgroup hides: they are hidden from CUDA too.
pub(super) fn list() -> Result<Vec<(u32, Listed)>, Missing> {
    let nvml = NVML.as_ref().map_err(explain)?;
    let count = nvml.device_count().map_err(|error| explain(&error))?;
    let ask = |index| (index, nvml.device_by_index(index).and_then(|handle| Ok((handle.uuid()?, handle))));
    let is_hidden =
        |listed: &Listed| matches!(listed, Err(NvmlError::NoPermission | NvmlError::OperatingSystem));
    Ok((0..count).map(ask).filter(|(_, listed)| !is_hidden(listed)).collect())
}

pub fn handle(uuid: &str) -> anyhow::Result<Handle<'static>> {
    let listed = list().map_err(|missing| anyhow!(missing.describe()))?;
    let found = listed.into_iter().filter_map(|(_, listed)| listed.ok()).find(|(known, _)| known == uuid);
    found.map(|(_, handle)| handle).with_context(|| format!("the driver lists no GPU {uuid}"))
}

fn explain(error: &NvmlError) -> Missing {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => Missing {
            is_present: Path::new("/dev/nvidiactl").exists(),
            fix_in_container: Some("start it with `--gpus all`"),
            ..Missing::absent("found no NVML (libnvidia-ml.so.1) or amdgpu", "install the GPU's driver")
        },
        NvmlError::DriverNotLoaded => {
            Missing::absent("the NVIDIA driver is not loaded", "run `sudo modprobe nvidia`")
        }
        NvmlError::LibRmVersionMismatch => {
            Missing::blocked("NVML and the loaded driver differ in version", "reboot")
        }
        other => Missing::blocked(format!("NVML failed: {other}"), "check the driver with `nvidia-smi`"),
    }
}

/// By the card, or by a driver too old to have the call.
pub fn is_unsupported(error: &NvmlError) -> bool {
    matches!(error, NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound)
}
