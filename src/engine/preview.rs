//! What can be said of a study's workloads before anything runs.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::endpoint;
use super::workload::{FileScan, TraceSpan};
use crate::record::Warning;
use crate::study::Study;

#[derive(Default)]
pub struct WorkloadPreview {
    pub traces: Vec<TraceSpan>,
    pub warnings: Vec<Warning>,
}

impl WorkloadPreview {
    /// Reads each prompt and trace file that exists already, and names the first bad line.
    pub fn of(study: &Study, root: &Path) -> Result<Self> {
        let (mut preview, mut read) = (Self::default(), HashSet::new());
        for experiment in &study.experiments {
            let (Some(engine), Some(load)) = (&experiment.engine, &experiment.workload) else { continue };
            add_new(&mut preview.warnings, endpoint::api_mismatch(engine, load.api));
            let prompts = (&load.prompts, &load.prompt_field, load.turns, load.api as u8);
            if read.insert((prompts, &load.trace, load.trace_unit.map(|unit| unit as u8))) {
                let scan = FileScan::of_whole_files(load, root)?;
                add_new(&mut preview.warnings, scan.warnings);
                add_new(&mut preview.traces, scan.trace);
            }
        }
        Ok(preview)
    }
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}
