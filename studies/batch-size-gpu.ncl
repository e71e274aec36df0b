# batch-size.ncl at a GPU's scale, with nothing to download: the model is built from a config, with
# random weights. Its text is nonsense, but its operations and their sizes are a trained model's.
# Needs a python3 with transformers and a CUDA build of torch, and about 12 GB of GPU memory.
let llem = import "llem.ncl" in
let config = "support/llama-1b.json" in
{
  name = "batch-size-gpu",
  execution = { cycles = 3, order = 'shuffle, config_gap_seconds = 10, cycle_gap_seconds = 30 },
  experiments =
    llem.sweep
      { batch = [1, 8, 32, 128] }
      (fun p => {
        command =
          ["python3", "support/generate.py", "--config", config, "--device", "cuda", "--batch", p.batch]
          @ ["--input-tokens", 512, "--output-tokens", 128, "--repeats", 5],
        inputs = [config],
      }),
} | llem.Study
