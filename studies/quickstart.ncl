# What does gzip's highest level cost, and what does it buy? Needs only a stock Linux, and half a minute.
let llem = import "llem.ncl" in
let shell = fun script => ["sh", "-c", script] in
{
  name = "quickstart",

  # Each experiment runs three times, in a fresh order each cycle, with a rest in between.
  execution = { cycles = 3, order = 'shuffle, config_gap_seconds = 1, cycle_gap_seconds = 3 },

  # Where there is an energy meter, idle power is measured first. A real study would keep the default 30 s.
  measurement.baseline_seconds = 3,

  # Runs once and is not measured. Its files go in the run's folder.
  setup = [
    {
      name = "corpus",
      command = shell "cd \"$LLEM_RUN_DIR\" && seq 1000000 > sorted.txt && shuf sorted.txt > shuffled.txt",
    }
  ],

  # One experiment for each combination. Each `p` becomes that experiment's params.
  experiments =
    llem.sweep { data = ["sorted", "shuffled"], level = [1, 9] } (fun p => {
      command = shell "gzip -%{p.level} < \"$LLEM_RUN_DIR/%{p.data}.txt\" > \"$LLEM_NODE_DIR/out.gz\"",
      needs = ["corpus"],
      # Neither is measured: the first adds a metric of our own, and the second tidies up.
      score = shell "stat -c '{\"compressed_bytes\": %s}' \"$LLEM_NODE_DIR/out.gz\" > \"$LLEM_METRICS\"",
      cleanup = shell "rm -f \"$LLEM_NODE_DIR/out.gz\"",
    }),
} | llem.Study
