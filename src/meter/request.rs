//! What a run asks of the meters.

use std::path::Path;

use crate::study::Study;

pub struct MeterRequest<'a> {
    pub study: &'a Study,
    /// The study's folder.
    pub root: &'a Path,
    /// Names the holder of the GPUs; it need not exist yet.
    pub run_dir: &'a Path,
    /// Each lane's devices as `--lanes` gave them. Empty for one plain lane.
    pub lanes: &'a [Vec<String>],
    /// Whether other lanes may run on this host.
    pub shares_host: bool,
    /// As fixed when the run began; None for a new run.
    pub scope: Option<&'a [String]>,
}
