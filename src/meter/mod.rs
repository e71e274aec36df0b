//! Joules, watts and temperature.

mod phases;

use std::path::Path;

use crate::record::{Baseline, Machine, Mark, Metrics, Warning};
use crate::study::{Experiment, Study};
use phases::{Phases, Span};

pub fn gpu_settings_main(_: &[String]) -> anyhow::Result<crate::record::Exit> {
    anyhow::bail!("not built yet")
}

pub struct Request<'a> {
    pub study: &'a Study,
    pub root: &'a Path,
    pub run_dir: &'a Path,
    pub lanes: &'a [Vec<String>],
    pub shares_host: bool,
    pub scope: Option<&'a [String]>,
}

pub struct Meters {
    lanes: Vec<Lane>,
}

impl Meters {
    pub fn open(request: &Request) -> anyhow::Result<Self> {
        let lanes = if request.lanes.is_empty() { &[Vec::new()] } else { request.lanes };
        Ok(Self { lanes: lanes.iter().map(|words| Lane { words: words.clone() }).collect() })
    }
    pub fn start(&mut self, _log_dir: &Path, _token: &str) -> anyhow::Result<()> {
        Ok(())
    }
    pub fn notices(&self) -> Vec<String> {
        Vec::new()
    }
    pub fn scope(&self) -> &[String] {
        &[]
    }
    pub fn machine(&self) -> Machine {
        Machine { host: crate::sys::hostname(), ..Machine::default() }
    }
    pub fn lane(&self, index: usize) -> &Lane {
        &self.lanes[index]
    }
}

pub struct Lane {
    words: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Live {
    pub watts: Option<f64>,
    pub celsius: Option<f64>,
    pub gpu_busy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BaselineProgress {
    Settling,
    Measuring { remaining_seconds: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cooling {
    pub celsius: f64,
    pub target_celsius: f64,
    pub is_cool: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GpuCommands {
    pub apply: Vec<String>,
    pub restore: Vec<String>,
}

impl Lane {
    pub fn environment(&self) -> Vec<(String, String)> {
        let visible = ("CUDA_VISIBLE_DEVICES".to_owned(), self.words.join(","));
        (!self.words.is_empty()).then_some(visible).into_iter().collect()
    }
    pub fn gpu_uuids(&self, _: &Experiment) -> Vec<String> {
        self.words.clone()
    }
    pub fn has_meter(&self) -> bool {
        false
    }
    pub fn live(&self) -> Live {
        Live::default()
    }
    pub fn measure_baseline(
        &self,
        _: f64,
        _: &Path,
        _: &mut dyn FnMut(BaselineProgress) -> bool,
    ) -> Option<Baseline> {
        None
    }
    pub fn note_idle(&self) {}
    pub fn cooling(&self, _within_celsius: f64) -> Option<Cooling> {
        None
    }
    pub fn gpu_commands(&self, _: &Experiment) -> anyhow::Result<Option<GpuCommands>> {
        Ok(None)
    }
    pub fn record(&self, _: Option<&Experiment>, _dir: &Path) -> Recording {
        Recording {}
    }
}

pub struct Observed<'a> {
    pub began: f64,
    pub ended: f64,
    pub marks: &'a [Mark],
    pub remote: bool,
}

pub struct Recording {}

impl Recording {
    pub fn finish(self, attempt: &Observed, metrics: &mut Metrics) -> Vec<Warning> {
        let phases = Phases::pair(attempt.marks, Span { begin: attempt.began, end: attempt.ended });
        for (name, phase) in &phases.by_name {
            metrics.set(&format!("phase.{name}.seconds"), phases::total_seconds(&phase.spans));
            metrics.set(&format!("phase.{name}.count"), phase.count as f64);
        }
        phases.warning().into_iter().collect()
    }
}
