//! The trait that every meter implements, and what a reading holds.

/// Among NVML's reasons for throttling.
pub const POWER_CAP: u32 = 0x4;

/// Why a value cannot be had or trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The device never has it.
    Unsupported,
    /// llem did not ask for it this time.
    Skipped,
    Failed,
    Nonsense,
    /// Many times the readings before and after it.
    Spike,
    Reset,
    Frozen,
    /// An exporter's page changed too seldom for the window.
    Stale,
    /// The answer took so long that its moment is not known.
    Slow,
    /// No answer in time.
    Silent,
    /// The kernel has powered the card down.
    Asleep,
}

/// What to read besides power. Driver calls cost CPU, so slow quantities are read less often.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub counter: bool,
    /// Instant power instead of the mean of the last second.
    pub instant_power: bool,
    pub state: bool,
    pub occupancy: bool,
}

pub trait Sensor: Send {
    /// May block for ever: nothing waits for the thread that calls it.
    fn read(&mut self, wanted: Wanted) -> Reading;

    /// Whether `read` will never yield anything again.
    fn has_ended(&self) -> bool {
        false
    }

    fn exporter_status(&self) -> Option<ExporterStatus> {
        None
    }
}

#[derive(Clone, Debug, Default)]
pub struct ExporterStatus {
    /// The UUIDs of the GPUs that it adds up. Empty until the first good page.
    pub gpus: Vec<String>,
    /// Why the latest bad page could not be used.
    pub last_error: Option<String>,
}

/// As the device gave it, unchecked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// CLOCK_MONOTONIC seconds.
    pub at: f64,
    /// A cumulative counter.
    pub joules: Result<f64, Fault>,
    pub watts: Result<f64, Fault>,
    pub state: Option<DeviceState>,
    pub occupancy: Option<Occupancy>,
}

impl Reading {
    pub fn empty(at: f64) -> Self {
        Self {
            at,
            joules: Err(Fault::Unsupported),
            watts: Err(Fault::Unsupported),
            state: None,
            occupancy: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeviceState {
    /// When the last of these was known.
    pub answered_at: f64,
    pub celsius: Option<f64>,
    pub clock_mhz: Option<f64>,
    /// NVML's bits.
    pub throttle: Option<u32>,
    /// The power limit in force.
    pub limit_watts: Option<f64>,
    /// The power limit is not the one that llem found, so somebody chose it.
    pub cap_was_moved: bool,
}

/// Who is using a GPU. It was true at some moment between its two times, which a hanging driver
/// can put far apart.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Occupancy {
    pub asked_at: f64,
    pub answered_at: f64,
    pub memory_bytes: Option<f64>,
    pub busy_percent: Option<f64>,
    /// Processes that are not known to descend from llem. Ours are among them if they run in a container.
    pub other_processes: u32,
    /// One of those surely is not ours.
    pub has_stranger: bool,
}
