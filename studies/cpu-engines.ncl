# llama.cpp, Ollama and transformers on the same unquantised model, the same requests and one thread.
# Needs Python 3 and micromamba. The first run downloads about 2 GB.
#
# Compare per token: Ollama cannot be held to a fixed length, and leaves out the model's default
# system prompt, which `input_tokens` shows.
let llem = import "llem.ncl" in
let smollm2 = import "support/smollm2.ncl" in
let threads = 1 in
let engines = {
  llama_cpp = smollm2.llama_cpp "f16" threads,
  ollama = {
    engine = {
      kind = 'ollama,
      model = smollm2.gguf "f16",
      args = ["num_thread=%{threads}"],
      launcher = smollm2.with_tool "ollama",
    },
    env = { OLLAMA_NO_CLOUD = 1 },
    needs = ["ollama", "f16"],
  },
  transformers = {
    engine = {
      kind = 'transformers,
      model = smollm2.hub_name,
      args = ["--device", "cpu"],
      launcher = smollm2.with_tool "transformers",
    },
    env = { OMP_NUM_THREADS = threads },
    # The step that converts the model also leaves it in the Hub's cache.
    needs = ["transformers", "f16"],
  },
}
in
{
  name = "cpu-engines",
  execution = { cycles = 3, order = 'shuffle, keep_engine = 'cycle, config_gap_seconds = 5, cycle_gap_seconds = 15 },
  setup = smollm2.llama_cpp_setup [] @ [smollm2.install "ollama", smollm2.install "transformers"],
  experiments =
    llem.sweep
      { engine = std.record.fields engines }
      (fun p => engines."%{p.engine}" & { workload = { requests = 6, max_tokens = 32, warmup = 1 } }),
} | llem.Study
