//! What other tools call llem's fields: vLLM's benchmark, aiperf, guidellm, llenergymeasure and the engines.

pub struct OtherNames {
    /// llem's field, by its path from the study.
    pub ours: &'static str,
    /// Separated by spaces. Case and separators do not count, nor does a leading `n_` or `num_`.
    pub theirs: &'static str,
    /// How the value differs, if it does.
    pub note: &'static str,
}

const fn same(ours: &'static str, theirs: &'static str) -> OtherNames {
    OtherNames { ours, theirs, note: "" }
}

const fn unlike(ours: &'static str, theirs: &'static str, note: &'static str) -> OtherNames {
    OtherNames { ours, theirs, note }
}

pub const IN_SECONDS: &str = "give it in seconds";
const SIGMA: &str = "it is the sigma of log-normal lengths, such as 0.3, and no count of tokens";
pub const ENGINE_FLAG: &str = "an engine's own settings are its flags: args = [\"--FLAG\", \"VALUE\"]";

/// Where a name stands twice, the field of the record at hand wins, and else the first.
pub const OTHER_NAMES: &[OtherNames] = &[
    same("name", "study_name"),
    same("execution", "study_execution"),
    same("experiments", "sweep"),
    same("finish", "teardown"),
    same("question", "objective goal"),
    same("question.where", "constraints limits"),
    same("question.better", "direction"),
    same("question.by", "group_by"),
    same("execution.cycles", "runs repeats repetitions iterations trials profile_runs"),
    same("execution.order", "experiment_order"),
    same("execution.seed", "shuffle_seed random_seed"),
    same(
        "execution.config_gap_seconds",
        "experiment_gap_seconds gap gap_seconds profile_run_cooldown_seconds",
    ),
    same("execution.timeout_seconds", "experiment_timeout_seconds"),
    same("execution.stall_seconds", "stdout_silence_timeout_seconds"),
    unlike("execution.max_seconds", "wall_clock_timeout_hours", IN_SECONDS),
    same("execution.search.max_runs", "budget trials max_trials"),
    same("experiments.command", "cmd run argv"),
    same("setup.command", "cmd run argv"),
    same("experiments.env", "environment"),
    same("setup.env", "environment"),
    same("experiments.cwd", "workdir"),
    same("setup.cwd", "workdir"),
    same("experiments.needs", "depends_on"),
    same("setup.needs", "depends_on"),
    same("experiments.workload", "task traffic load"),
    same("experiments.container", "runner runners images docker"),
    same("experiments.container.mounts", "volumes binds"),
    same("experiments.gpu.power_limit_watts", "power_cap power_cap_watts"),
    same("experiments.gpu.clock_mhz", "frequency frequency_mhz sm_clock sm_clock_mhz graphics_clock"),
    same("experiments.engine.kind", "backend backend_type type"),
    same("experiments.engine.model", "model_name model_names model_path model_id"),
    same("experiments.engine.url", "base_url target api_base"),
    same("experiments.engine.args", "engine_params engine_args extra_args flags options"),
    same("experiments.engine.prefix_cache", "enable_prefix_caching prefix_caching cache_prompt"),
    unlike("experiments.engine.api_key_env", "api_key", "give the name of the variable that holds the key"),
    unlike(
        "experiments.engine.args",
        "dtype quantization quantisation tensor_parallel_size pipeline_parallel_size tp tp_size max_model_len \
         max_num_seqs max_num_batched_tokens gpu_memory_utilization mem_fraction_static kv_cache_dtype \
         enforce_eager trust_remote_code threads ctx_size context_length gpu_layers",
        ENGINE_FLAG,
    ),
    same(
        "experiments.workload.max_tokens",
        "output_tokens output_len osl osl_mean random_output_len sharegpt_output_len custom_output_len \
         sonnet_output_len hf_output_len output_tokens_mean prompt_output_tokens_mean max_output_tokens \
         max_new_tokens max_completion_tokens completion_tokens new_tokens predict",
    ),
    same(
        "experiments.workload.input_tokens",
        "prompt_tokens prompt_len prompt_length input_len input_length isl isl_mean random_input_len \
         sonnet_input_len input_tokens_mean synthetic_input_tokens_mean prompt_input_tokens_mean",
    ),
    unlike(
        "experiments.workload.input_tokens",
        "max_input_tokens",
        "it makes synthetic text; prompts are never cut",
    ),
    unlike(
        "experiments.workload.input_spread",
        "isl_stddev synthetic_input_tokens_stddev prompt_input_tokens_stddev prompt_tokens_stdev random_range_ratio",
        SIGMA,
    ),
    unlike(
        "experiments.workload.output_spread",
        "osl_stddev output_tokens_stddev prompt_output_tokens_stddev output_tokens_stdev",
        SIGMA,
    ),
    unlike(
        "experiments.workload.output_length",
        "ignore_eos min_tokens",
        "by default each answer has exactly `max_tokens`; 'natural lets the model stop",
    ),
    same(
        "experiments.workload.requests",
        "n_prompts num_prompts request_count max_requests window_requests total_requests",
    ),
    same(
        "experiments.workload.duration_seconds",
        "benchmark_duration max_seconds max_duration window_seconds",
    ),
    same("experiments.workload.concurrency", "max_concurrency concurrent_requests streams users clients"),
    same("experiments.workload.rate", "request_rate arrival_rate qps rps requests_per_second"),
    unlike(
        "experiments.workload.rate",
        "rate_type profile",
        "give `rate` for open loop, `concurrency` for closed",
    ),
    same("experiments.workload.burstiness", "arrival_smoothness"),
    same("experiments.workload.prompts", "dataset dataset_path data input_file prompt_file prompts_file"),
    unlike(
        "experiments.workload.prompts",
        "dataset_name",
        "give a file's path, or `input_tokens` for synthetic text",
    ),
    same("experiments.workload.trace", "fixed_schedule"),
    same("experiments.workload.warmup", "warmups warmup_requests warmup_request_count"),
    same("experiments.workload.warmup_seconds", "warmup_duration"),
    same("experiments.workload.seed", "random_seed"),
    same("experiments.workload.api", "endpoint endpoint_type request_type"),
    same("experiments.workload.system", "system_prompt system_message"),
    same("experiments.workload.turns", "conversation_turn_mean session_turns_mean max_turns"),
    unlike(
        "experiments.workload.think_seconds",
        "think_time conversation_turn_delay_mean session_turn_delay_mean",
        IN_SECONDS,
    ),
    same(
        "experiments.workload.shared_prefix_tokens",
        "prefix_tokens prefix_len random_prefix_len prefix_repetition_prefix_len prefix_prompt_length \
         shared_system_prompt_length",
    ),
    same(
        "experiments.workload.prefix_groups",
        "prefixes prefix_prompts prefix_prompt_pool_size prefix_repetition_num_prefixes prefix_count",
    ),
    same("experiments.workload.save_responses", "save_detailed"),
    same("experiments.workload.request_timeout_seconds", "timeout_seconds"),
    same("experiments.workload.extra_body", "extra_inputs sampling_params"),
    unlike(
        "experiments.workload.extra_body",
        "top_p top_k min_p stop frequency_penalty presence_penalty repetition_penalty",
        "further fields of a request go inside it, as in extra_body = { top_p = 0.9 }",
    ),
    unlike(
        "experiments.workload.slo",
        "goodput sla",
        "write slo = { ttft_seconds = 0.5, tpot_seconds = 0.05 }",
    ),
    unlike("experiments.workload.slo.ttft_seconds", "time_to_first_token", IN_SECONDS),
    unlike(
        "experiments.workload.slo.tpot_seconds",
        "itl itl_ms itl_seconds inter_token_latency time_per_output_token",
        IN_SECONDS,
    ),
    unlike(
        "experiments.workload.slo.latency_seconds",
        "e2el e2el_ms e2e_latency request_latency",
        IN_SECONDS,
    ),
];
