//! The lifelike engine's settings, given as words `KEY=NUMBER`.

macro_rules! spec {
    ($($(#[$doc:meta])* $name:ident = $default:expr,)*) => {
        #[derive(Clone, Copy)]
        pub struct Spec { $($(#[$doc])* pub $name: f64,)* }

        impl Spec {
            pub const DEFAULT: Self = Self { $($name: $default as f64,)* };

            pub fn set(&mut self, key: &str, value: &str) {
                let field = match key {
                    $(stringify!($name) => &mut self.$name,)*
                    _ => panic!("no setting {key}; there are {}", stringify!($($name)*)),
                };
                *field = value.parse().unwrap_or_else(|_| panic!("{key} takes a number, not {value}"));
            }
        }
    };
}

// The defaults are roughly those of a 7B model on an A100.
spec! {
    /// Seconds until it listens.
    start = 0,
    /// Multiplies the time of every step.
    size = 1,
    /// 1: the times of memory and arithmetic add up. 2: they overlap, and batches are padded.
    law = 1,
    /// The most requests that run at once; also `--max-num-seqs`.
    batch = 256,
    /// The most tokens of prompts in a step; also `--max-num-batched-tokens`.
    chunk = 2048,
    /// 1: no stream gets a token in a step that reads prompts. 0: such a step is only slower.
    stalls = 0,
    /// What the running requests and the prefix cache may each hold.
    kv_tokens = 600_000,
    /// Longer prompts are cut to this, in silence.
    context = 131_072,
    tokens_per_word = 1,
    /// The prefix cache; also `--enable-prefix-caching` and `--no-enable-prefix-caching`.
    cache = 1,
    /// Whether `usage` tells the cached tokens; also `--enable-prompt-tokens-details`.
    reports_cache = 0,
    /// If set, the median length at which the model ends an answer by itself.
    stop = 0,
    /// 0: it ends them even under `ignore_eos`.
    fixes_length = 1,
    seed = 0,
    /// The standard deviation of a step's time, as a share.
    jitter = 0.02,
    /// Standard deviations of energy, from start to start and from run to run. Speed has a third of each.
    start_luck = 0.015,
    run_luck = 0.015,
    /// The share by which 20 °C raise the power. A load of 195 W warms the GPU by that much.
    heat = 0.08,
    heat_seconds = 30,
    /// The shares by which power, and the time of a step, change: from `drift_from` seconds after the
    /// first start, evenly over `drift_seconds`.
    drift = 0,
    slowing = 0,
    drift_from = 0,
    drift_seconds = 600,
    /// 0: it leaves the simulated GPU alone, as an engine does that fell back to the CPU.
    gpu = 1,

    /// From here on: the load whose truth is asked for, mostly in a study's own names.
    clock_mhz = 0,
    power_limit_watts = 400,
    concurrency = 1,
    /// If set, requests a second that arrive at random, in place of `concurrency`.
    rate = 0,
    input_tokens = 512,
    max_tokens = 128,
    input_spread = 0,
    output_spread = 0,
    /// Each request holds the earlier turns of its conversation. Their lengths have no spread.
    turns = 1,
    /// So many of `input_tokens` are the same in every prompt.
    shared_tokens = 0,
    /// 1: the streams start together. 0: their phases are spread.
    waves = 0,
    /// How many to simulate, if not enough for the load.
    requests = 0,
    ttft_seconds = f64::INFINITY,
    tpot_seconds = f64::INFINITY,
    latency_seconds = f64::INFINITY,
    /// Take a trace's requests in turn.
    replicas = 1,
    trace_scale = 1,
    /// 1: also states the joules of reading an input token and of making an output token.
    costs = 0,
}

impl Spec {
    pub fn apply(&mut self, words: &str) {
        for word in words.split_whitespace() {
            let (key, value) = word.split_once('=').unwrap_or_else(|| panic!("{word} is not KEY=NUMBER"));
            self.set(key, value);
        }
    }

    /// Takes those of vLLM's flags that it has a setting for.
    pub fn apply_flags(&mut self, args: &[String]) {
        for (at, word) in args.iter().enumerate() {
            let next = args.get(at + 1).map_or("", String::as_str);
            let (flag, value) = word.split_once('=').unwrap_or((word, next));
            match flag.replace('_', "-").as_str() {
                "--lifelike" => self.apply(value),
                "--max-num-seqs" => self.set("batch", value),
                "--max-num-batched-tokens" => self.set("chunk", value),
                "--enable-prefix-caching" => self.cache = 1.0,
                "--no-enable-prefix-caching" => self.cache = 0.0,
                "--enable-prompt-tokens-details" => self.reports_cache = 1.0,
                _ => {}
            }
        }
    }
}
