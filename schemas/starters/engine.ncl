# `llem plan` shows what this would run, and `llem exec` runs it.
let llem = import "llem.ncl" in
{
  name = "my-study",

  # Three runs of each experiment give a confidence interval; the gaps let the hardware cool.
  execution = { cycles = 3, order = 'shuffle, config_gap_seconds = 10, cycle_gap_seconds = 30 },

  # One experiment for each combination of these lists.
  experiments =
    llem.sweep { concurrency = [1, 8] } (fun p => {
      # @NOTE@
      engine = { kind = '@KIND@, @FIELD@ = "@VALUE@" },
      # Built-in prompts; add `prompts = "file.jsonl"` for your own.
      workload = { requests = 32, max_tokens = 64, concurrency = p.concurrency },
    }),
} | llem.Study
