//! The flags that say which traffic to estimate.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::values::{Limit, limit, not_negative, positive, trace_unit};
use crate::report::Traffic;
use crate::study::{Slo, TraceUnit};

#[derive(clap::Args)]
#[command(next_help_heading = "The traffic to estimate")]
pub struct TrafficFlags {
    /// A file of arrival times and lengths, as a workload's trace
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// seconds or milliseconds, where the trace's format does not say
    #[arg(long, requires = "trace", value_name = "UNIT", value_parser = trace_unit)]
    trace_unit: Option<TraceUnit>,
    /// Begin so far into the trace
    #[arg(long, requires = "trace", value_name = "SECONDS", default_value_t = 0.0, value_parser = not_negative)]
    trace_start_seconds: f64,
    /// Take the trace so many times as fast
    #[arg(long, requires = "trace", value_name = "FACTOR", default_value_t = 1.0, value_parser = positive)]
    trace_scale: f64,
    /// End after so long, at that speed
    #[arg(long, requires = "trace", value_name = "SECONDS", value_parser = positive)]
    duration_seconds: Option<f64>,
    /// A fixed number of replicas [default: as many as the load needs at each time, and at least one]
    #[arg(long, requires = "trace", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    replicas: Option<u32>,
    /// Limits in place of the workload's: ttft, tpot, latency or first_answer
    #[arg(long, requires = "trace", value_name = "KEY=SECONDS,…", value_delimiter = ',', value_parser = limit)]
    slo: Vec<Limit>,
}

impl From<TrafficFlags> for Traffic {
    fn from(flags: TrafficFlags) -> Self {
        let limits = BTreeMap::from_iter(flags.slo);
        let of = |key| limits.get(key).copied();
        Self {
            trace: flags.trace,
            trace_unit: flags.trace_unit,
            trace_start_seconds: flags.trace_start_seconds,
            trace_scale: flags.trace_scale,
            duration_seconds: flags.duration_seconds,
            replicas: flags.replicas,
            slo: (!limits.is_empty()).then(|| Slo {
                ttft_seconds: of("ttft"),
                tpot_seconds: of("tpot"),
                latency_seconds: of("latency"),
                first_answer_seconds: of("first_answer"),
            }),
        }
    }
}
