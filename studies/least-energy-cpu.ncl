# least-energy.ncl for any Linux machine: which quantisation and how many streams suit llama.cpp best?
# Needs Python 3, and llama.cpp or micromamba. The first run downloads about 1 GB.
#
#   llem exec studies/least-energy-cpu.ncl && llem plot --kind heatmap --output map.svg
#
# Few machines let a user read the CPU's energy, so this asks for the most tokens per second. If
# `llem doctor` finds a meter, ask for "joules_per_output_token".
let llem = import "llem.ncl" in
let smollm2 = import "support/smollm2.ncl" in
let quantisations = ["f16", "q8_0", "q4_0"] in
{
  name = "least-energy-cpu",
  question = { metric = "output_tokens_per_second", where = ["slo_attainment>=0.95"] },
  execution = { keep_engine = 'cycle, search = { tolerance = 0.1, max_runs = 20 }, heat_up.max_seconds = 30 },
  measurement.baseline_seconds = 5,
  setup = smollm2.llama_cpp_setup quantisations,
  experiments =
    llem.sweep { quantisation = quantisations, streams = [1, 2, 4] } (fun p =>
      smollm2.llama_cpp p.quantisation 1
      & {
        # Tiny requests keep this to minutes, and three runs of 20 can show the SLO. To publish, use longer ones.
        workload = {
          concurrency = p.streams,
          requests = 20,
          api = 'completions,
          input_tokens = 8,
          max_tokens = 12,
          warmup = 1,
          slo.tpot_seconds = 0.5,
        },
      }
    ),
} | llem.Study
