//! The one trait behind which every meter stands, and what it yields.

/// Among NVML's reasons for throttling.
pub const POWER_CAP: u32 = 0x4;

/// Why a value cannot be had or trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The device never has it.
    Unsupported,
    Failed,
    Nonsense,
    Reset,
    Frozen,
    /// The answer took so long that its moment is not known.
    Slow,
    /// No answer in time.
    Silent,
}

/// How much to read: driver calls cost CPU, so slow quantities are read less often.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Energy,
    State,
    Usage,
}

pub trait Sensor: Send {
    /// May block for ever: nothing waits for the thread that calls it.
    fn read(&mut self, depth: Depth) -> Reading;

    /// Whether `read` will never yield anything again.
    fn has_ended(&self) -> bool {
        false
    }
}

/// As the device gave it, unchecked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// CLOCK_MONOTONIC seconds.
    pub at: f64,
    /// A cumulative counter.
    pub joules: Result<f64, Fault>,
    pub watts: Result<f64, Fault>,
    pub state: Option<State>,
    pub usage: Option<Usage>,
}

impl Reading {
    pub fn empty(at: f64) -> Self {
        Self { at, joules: Err(Fault::Unsupported), watts: Err(Fault::Unsupported), state: None, usage: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct State {
    pub celsius: Option<f64>,
    pub clock_mhz: Option<f64>,
    /// NVML's bits.
    pub throttle: Option<u32>,
    /// The power limit is not the one that llem found, so somebody chose it.
    pub cap_was_moved: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub at: f64,
    pub memory_bytes: Option<f64>,
    pub busy: bool,
    pub processes: u32,
    /// Those of them that llem surely did not start.
    pub strangers: u32,
}

/// What a device's energy counts towards.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Gpu,
    Cpu,
    Dram,
    Outside(String),
}

impl Part {
    pub fn parse(name: &str) -> Option<Self> {
        match name {
            "gpu" => Some(Self::Gpu),
            "cpu" => Some(Self::Cpu),
            "dram" => Some(Self::Dram),
            _ => name.strip_prefix("meter.").map(|name| Self::Outside(name.to_owned())),
        }
    }

    /// As `measurement.energy` spells it.
    pub fn name(&self) -> String {
        match self {
            Self::Gpu => "gpu".into(),
            Self::Cpu => "cpu".into(),
            Self::Dram => "dram".into(),
            Self::Outside(name) => format!("meter.{name}"),
        }
    }

    pub fn metric(&self) -> String {
        let separator = if matches!(self, Self::Outside(_)) { '.' } else { '_' };
        format!("{}{separator}joules", self.name())
    }

    /// More than any such device can draw.
    pub fn impossible_watts(&self) -> f64 {
        match self {
            Self::Gpu => 5_000.0,
            Self::Cpu | Self::Dram => 2_000.0,
            Self::Outside(_) => 1_000_000.0,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    /// `gpu.0`, `dram.1`, `meter.wall`: the start of its columns and its name in warnings.
    pub name: String,
    /// None for a mere thermometer.
    pub part: Option<Part>,
    /// Whether its kind should have an energy counter, so that using power instead is a fallback.
    pub expects_counter: bool,
    pub wraps_at_joules: Option<f64>,
}

impl Device {
    pub fn new(name: impl Into<String>, part: Option<Part>) -> Self {
        Self { name: name.into(), part, expects_counter: false, wraps_at_joules: None }
    }

    pub fn is_gpu(&self) -> bool {
        self.part == Some(Part::Gpu)
    }

    /// An outside meter is not asked: it speaks when it likes.
    pub fn paces_itself(&self) -> bool {
        matches!(self.part, Some(Part::Outside(_)))
    }
}
