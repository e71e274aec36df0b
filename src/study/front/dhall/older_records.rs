//! A study may write one of the library's records in full, without `::`. When the record gains a field, that
//! study is no longer well typed, and yet it must keep working.

/// The fields that each such record has had in a release.
const RELEASED: [(&str, &str); 8] = [
    ("Meter", "name command"),
    ("Slo", "ttft_seconds tpot_seconds"),
    ("Container", "image cache mounts args"),
    ("Study", "name experiments setup finish execution measurement"),
    ("Measurement", "energy gpus baseline_seconds interval_seconds require_energy meters"),
    (
        "Execution",
        "cycles order seed config_gap_seconds cycle_gap_seconds timeout_seconds stall_seconds retries grace_seconds \
     cleanup_timeout_seconds max_consecutive_failures max_seconds on_failure cool_down until",
    ),
    (
        "Experiment",
        "name command env cwd needs timeout_seconds stall_seconds retries grace_seconds params engine workload \
     prepare score cleanup inputs gpu",
    ),
    (
        "Workload",
        "prompts input_tokens requests duration_seconds concurrency rate trace max_tokens output_length warmup \
     warmup_seconds window api temperature seed extra_body save_responses slo request_timeout_seconds",
    ),
];

/// The message of the type error that such a record gives. It is dropped if the study has no other.
pub const LACKS_NEWER_FIELDS: &str = "lacks fields that the library has gained";

pub fn is_released(record: &str, fields: &[&str]) -> bool {
    RELEASED.iter().filter(|(name, _)| *name == record).any(|(_, released)| {
        released.split(' ').count() == fields.len() && released.split(' ').all(|name| fields.contains(&name))
    })
}
