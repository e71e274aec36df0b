# What does quantisation save, and how many right answers does it cost?
# The model completes 60 facts; `score` adds the metric `accuracy` from its saved answers.
# Needs Python 3, and llama.cpp or micromamba.
let llem = import "llem.ncl" in
let smollm2 = import "support/smollm2.ncl" in
let quantisations = ["f16", "q8_0", "q4_0", "q2_k"] in
let facts = "support/facts.csv" in
{
  name = "quantisation-accuracy",
  execution = { cycles = 3, order = 'shuffle, keep_engine = 'cycle, config_gap_seconds = 5, cycle_gap_seconds = 15 },
  setup = smollm2.llama_cpp_setup quantisations,
  experiments =
    llem.sweep
      { quantisation = quantisations }
      (fun p =>
        smollm2.llama_cpp p.quantisation 1
        & {
          workload = {
            prompts = facts,
            api = 'completions,
            output_length = 'natural,
            max_tokens = 8,
            extra_body = { stop = [".", "\n"] },
            save_responses = true,
          },
          score = ["python3", "support/score_facts.py", facts],
        }
      ),
} | llem.Study
