//! How much load to send, and how. Pure.

use super::scan::FileScan;
use super::synthetic::BUILT_IN;
use crate::study::Workload;

const SYNTHETIC_REQUESTS: u64 = 100;
const LEAST_WARMUP_REQUESTS: u32 = 3;
/// Far above what an engine serves at once, and within the ports of one host.
const MOST_OPEN_LOOP_STREAMS: usize = 16_384;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LoadShape {
    pub is_warmup: bool,
    pub open_loop: bool,
    /// The most conversations under way at once.
    pub streams: usize,
    /// The most requests in one conversation.
    pub turns: u32,
    pub requests: Option<u64>,
    /// How many it takes to make up `requests`. The last of them may be cut short.
    pub conversations: Option<u64>,
    /// No request is sent after this.
    pub seconds: Option<f64>,
}

impl LoadShape {
    pub fn measured(workload: &Workload, scan: &FileScan) -> Self {
        let open_loop = workload.rate.is_some() || workload.trace.is_some();
        let default_streams = if open_loop { MOST_OPEN_LOOP_STREAMS } else { 1 };
        let turns = workload.turns.unwrap_or(1).max(1);
        let generated =
            if workload.input_tokens.is_some() { SYNTHETIC_REQUESTS } else { BUILT_IN.len() as u64 };
        let each_once = scan.prompts.map_or(generated, |count| count.requests);
        let asked =
            workload.requests.map(u64::from).or(workload.duration_seconds.is_none().then_some(each_once));
        let replayed = scan.trace.as_ref().map(|trace| trace.requests);
        let conversations =
            |requests: u64| scan.prompts.map_or(requests.div_ceil(turns.into()), |it| it.conversations);
        Self {
            is_warmup: false,
            open_loop,
            streams: workload.concurrency.map_or(default_streams, |streams| streams.max(1) as usize),
            turns,
            requests: replayed.or(asked),
            conversations: replayed.or(asked.map(conversations)),
            seconds: workload.duration_seconds,
        }
    }

    /// A timed warm-up keeps the workload's rate; any other goes in closed loop.
    pub fn warmup(workload: &Workload) -> Option<Self> {
        let streams = workload.concurrency.unwrap_or(1).max(1);
        let open_loop = workload.rate.is_some() && workload.warmup_seconds.is_some();
        let by_default = workload.warmup_seconds.is_none().then_some(streams.max(LEAST_WARMUP_REQUESTS));
        let requests = workload.warmup.or(by_default);
        // Conversations are cut short, so that every stream gets one.
        let share_of_a_stream = requests.map_or(u32::MAX, |requests| requests / streams);
        let shape = Self {
            is_warmup: true,
            open_loop,
            streams: if open_loop { MOST_OPEN_LOOP_STREAMS } else { streams as usize },
            turns: workload.turns.unwrap_or(1).min(share_of_a_stream).max(1),
            requests: requests.map(u64::from),
            conversations: None,
            seconds: workload.warmup_seconds,
        };
        (shape.requests != Some(0) && shape.seconds != Some(0.0)).then_some(shape)
    }
}
