//! What an engine says of its own state, on its Prometheus page.

use std::collections::{BTreeMap, HashMap};

use crate::engine::endpoint::Endpoint;
use crate::record::prometheus::Series;
use crate::study::EngineKind;

const PREFIXES: [(&str, EngineKind); 3] =
    [("vllm", EngineKind::Vllm), ("sglang", EngineKind::Sglang), ("llamacpp", EngineKind::LlamaCpp)];

/// Each is None where the page lacks it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gauges {
    pub running: Option<f64>,
    pub waiting: Option<f64>,
    /// A share of 1.
    pub kv_cache_usage: Option<f64>,
    /// These three count from the engine's start.
    pub preemptions: Option<f64>,
    pub cache_queries: Option<f64>,
    pub cache_hits: Option<f64>,
    /// Whose names the page has.
    pub kind: Option<EngineKind>,
}

impl Gauges {
    /// None if there is no page, or it has none of the names.
    pub async fn read(endpoint: &Endpoint) -> Option<Self> {
        Self::parse(&endpoint.get_text(endpoint.url_beside_api("metrics")).await?)
    }

    /// An engine with several replicas has a line for each. They add up, but for the share of the cache.
    fn parse(page: &str) -> Option<Self> {
        let (mut gauges, mut by_replica) = (Self::default(), HashMap::new());
        // Most of a page is histograms, which are not worth the parser's time.
        for line in page.lines().filter(|line| !line.contains("_bucket{")) {
            let Some((_, kind)) = PREFIXES.into_iter().find(|(prefix, _)| line.starts_with(prefix)) else {
                continue;
            };
            let Some((Series { name, labels }, rest)) = Series::parse(line) else { continue };
            let value = rest.split_whitespace().next().and_then(|word| word.parse::<f64>().ok());
            let Some(value) = value.filter(|value| value.is_finite()) else { continue };
            // Servers part their prefix from the name by `:` or by `_`.
            let gauge = match name.replacen(':', "_", 1).as_str() {
                "vllm_num_requests_running" | "sglang_num_running_reqs" | "llamacpp_requests_processing" => {
                    &mut gauges.running
                }
                "vllm_num_requests_waiting" | "sglang_num_queue_reqs" | "llamacpp_requests_deferred" => {
                    &mut gauges.waiting
                }
                "vllm_num_preemptions_total" | "sglang_num_retracted_requests_total" => {
                    &mut gauges.preemptions
                }
                "vllm_prefix_cache_queries_total" => &mut gauges.cache_queries,
                "vllm_prefix_cache_hits_total" => &mut gauges.cache_hits,
                "vllm_kv_cache_usage_perc"
                | "vllm_gpu_cache_usage_perc"
                | "sglang_token_usage"
                | "llamacpp_kv_cache_usage_ratio" => {
                    gauges.kv_cache_usage = Some(value.max(gauges.kv_cache_usage.unwrap_or(value)));
                    continue;
                }
                _ => continue,
            };
            let counted = by_replica.entry((name, replica(labels))).or_insert(0.0);
            *gauge = Some(gauge.unwrap_or(0.0) + (value - *counted).max(0.0));
            *counted = value.max(*counted);
            gauges.kind = Some(kind);
        }
        (gauges != Self::default()).then_some(gauges)
    }
}

/// The labels that tell replicas apart. SGLang repeats a replica's gauges for each of its ranks, and adds a row for
/// each priority to their total, so only a replica's highest row counts.
fn replica(mut labels: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let is_repeat = |name: &str| name == "priority" || (name.ends_with("_rank") && name != "dp_rank");
    labels.retain(|name, _| !is_repeat(name));
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_add_up_and_similar_names_do_not_count() {
        let page = "# TYPE vllm:num_requests_running gauge\n\
                    vllm:num_requests_running{engine=\"0\",model_name=\"a:b c\"} 3.0\n\
                    vllm:num_requests_running{engine=\"1\"} 4e0 1700000000\r\n\
                    vllm:num_requests_waiting_by_reason{reason=\"capacity\"} 9.0\n\
                    vllm:num_requests_waiting NaN\n\
                    vllm:kv_cache_usage_perc{engine=\"0\"} 0.5\n\
                    vllm:kv_cache_usage_perc{engine=\"1\"} 0.25\n";
        let expected = Gauges {
            running: Some(7.0),
            kv_cache_usage: Some(0.5),
            kind: Some(EngineKind::Vllm),
            ..Gauges::default()
        };
        assert_eq!(Gauges::parse(page), Some(expected));
        assert_eq!(Gauges::parse("<html>vllm</html>\nprocess_cpu_seconds_total 1"), None);
    }

    #[test]
    fn the_ranks_and_priorities_of_a_replica_count_once() {
        let row = |dp, tp, priority, value| {
            format!(
                "sglang:num_running_reqs{{dp_rank=\"{dp}\",priority=\"{priority}\",tp_rank=\"{tp}\"}} {value}\n"
            )
        };
        let first: String =
            (0..8).flat_map(|tp| [row(0, tp, "1", 3), row(0, tp, "", 4), row(0, tp, "2", 1)]).collect();
        assert_eq!(Gauges::parse(&first).unwrap().running, Some(4.0));
        assert_eq!(Gauges::parse(&(first + &row(1, 8, "", 2))).unwrap().running, Some(6.0));
    }
}
