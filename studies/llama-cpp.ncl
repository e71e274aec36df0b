# What do quantisation and threads do to llama.cpp's tokens per second, and joules per token?
# Needs Python 3, and llama.cpp or micromamba. The first run downloads about 1 GB.
let llem = import "llem.ncl" in
let smollm2 = import "support/smollm2.ncl" in
let quantisations = ["f16", "q8_0", "q4_0"] in
{
  name = "llama-cpp",
  execution = { cycles = 3, order = 'shuffle, keep_engine = 'cycle, config_gap_seconds = 5, cycle_gap_seconds = 15 },
  setup = smollm2.llama_cpp_setup quantisations,
  experiments =
    llem.sweep
      { quantisation = quantisations, threads = [1, 2] }
      (fun p => smollm2.llama_cpp p.quantisation p.threads & { workload = { requests = 6, max_tokens = 64, warmup = 1 } }),
} | llem.Study
