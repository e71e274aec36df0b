# How far can a GPU's power limit drop, at each request rate, before vLLM misses its latency targets?
# Needs an NVIDIA GPU, vLLM on PATH (pip install vllm), and the privilege to set a power limit.
# Choose limits that your card allows: `llem doctor` and `nvidia-smi -q -d POWER` show its range.
let llem = import "llem.ncl" in
{
  name = "vllm-rate-power",
  question = { metric = "joules_per_output_token", where = ["slo_attainment>=0.95"], by = ["rate"] },
  execution = {
    cycles = 3,
    order = 'shuffle,
    # All nine experiments share one server, so vLLM starts three times and not 27.
    keep_engine = 'cycle,
    config_gap_seconds = 30,
    cycle_gap_seconds = 120,
    cool_down = {},
  },
  measurement = { require_energy = true },
  experiments =
    llem.sweep
      { rate = [2, 8, 32], watts = [200, 250, 300] }
      (fun p => {
        engine = { kind = 'vllm, model = "Qwen/Qwen2.5-7B-Instruct", args = ["--max-model-len", 2048] },
        workload = {
          input_tokens = 512,
          max_tokens = 256,
          rate = p.rate,
          warmup_seconds = 15,
          duration_seconds = 90,
          window = 'steady,
          slo = { ttft_seconds = 0.5, tpot_seconds = 0.05 },
        },
        gpu = { power_limit_watts = p.watts },
      }),
} | llem.Study
