# Checks llem itself on a real NVIDIA GPU, in four to seven minutes. Needs a python3 with a CUDA build of
# torch; nvidia-ml-py is used if it is there. The run fails if llem's joules are more than 1% off.
#
#   llem exec studies/gpu-check.ncl --out check; cat check/gpu-check.md
let llem = import "llem.ncl" in
let script = ["python3", "support/gpu_check.py"] in
let measure = fun load => script @ ["measure", load] in
# `cool_down` rules every gap of a study, so a fixed gap is staged in `prepare`: a load, then a wait.
let after_fixed_gap = fun load seconds => {
  name = "fixed %{std.to_string seconds} s after %{load} work",
  prepare = script @ ["heat", load, seconds],
  command = measure "heavy",
}
in
{
  name = "gpu-check",
  execution = {
    cool_down = { within_celsius = 2, max_seconds = 45 },
    timeout_seconds = 120,
  },
  measurement = { energy = ["gpu"], require_energy = true, baseline_seconds = 9 },
  setup = [{ name = "torch", command = script @ ["probe"] }],
  experiments =
    [
      { name = "first", command = measure "light" },
      { name = "cool_down after light work", command = measure "heavy" },
      { name = "cool_down after heavy work", command = measure "heavy" },
      after_fixed_gap "heavy" 10,
      after_fixed_gap "light" 60,
    ]
    |> std.array.map (fun experiment => experiment & { needs = ["torch"] }),
  finish = [{ name = "verdict", command = script @ ["judge"] }],
} | llem.Study
