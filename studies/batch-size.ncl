# Offline batches with transformers in-process: how do prefill and decode scale with batch size?
# There is no server: support/generate.py marks its own phases, so each gets its seconds and joules.
# Needs torch and transformers, or micromamba. For a GPU, see batch-size-gpu.ncl.
let llem = import "llem.ncl" in
let smollm2 = import "support/smollm2.ncl" in
{
  name = "batch-size",
  execution = { cycles = 3, order = 'shuffle, config_gap_seconds = 5, cycle_gap_seconds = 15 },
  setup = [smollm2.install "transformers"],
  experiments =
    llem.sweep
      { batch = llem.powers_of_two 1 8 }
      (fun p => {
        command =
          smollm2.with_tool "transformers"
          @ ["python3", "support/generate.py", "--model", smollm2.hub_name, "--batch", p.batch]
          @ ["--input-tokens", 32, "--output-tokens", 16, "--repeats", 2],
        needs = ["transformers"],
      }),
} | llem.Study
