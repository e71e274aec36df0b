# `llem plan` shows what this would run, and `llem exec` runs it.
let llem = import "llem.ncl" in
{
  name = "my-study",

  # Three runs of each experiment give a confidence interval. On a GPU, make the gaps a minute or more.
  execution = { cycles = 3, order = 'shuffle, config_gap_seconds = 0.5, cycle_gap_seconds = 1 },

  # Idle time measured first, where there is an energy meter. For real results, drop this line (30 s).
  measurement.baseline_seconds = 3,

  # One experiment for each combination of these lists. Put your own params and command here.
  experiments =
    llem.sweep { level = [1, 9] } (fun p => {
      # A list of words. No shell reads them, unless you ask for one as here.
      command = ["sh", "-c", "seq 1000000 | gzip -%{p.level} | wc -c"],
    }),
} | llem.Study
