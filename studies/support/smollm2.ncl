# The model of the example studies, and the setup steps that fetch it and its engines.
let llem = import "llem.ncl" in
{
  hub_name | String = "HuggingFaceTB/SmolLM2-135M-Instruct",

  gguf
    | doc "The model's file at a quantisation such as \"q8_0\", made by the setup step of that name."
    | String -> String
    = fun quantisation => "downloads/models/smollm2-135m-%{quantisation}.gguf",

  install
    | doc "A setup step, named after the tool, that finds or installs it."
    | String -> llem.Step
    = fun tool => { name = tool, command = ["sh", "support/tool.sh", "install", tool] },

  with_tool
    | doc "Words to put before a command, or in `launcher`, so that it finds the tool."
    | String -> Array String
    = fun tool => ["sh", "support/tool.sh", "run", tool],

  llama_cpp_setup
    | doc "Steps that provide llama.cpp, and the model in 16 bits and at these quantisations."
    | Array String -> Array llem.Step
    = fun quantisations =>
      let convert = {
        name = "f16",
        command = with_tool "gguf" @ ["python3", "support/to_gguf.py", hub_name, gguf "f16"],
        needs = ["gguf"],
      }
      in
      let quantise = fun type => {
        name = type,
        command = with_tool "llama.cpp" @ ["sh", "support/quantise.sh", gguf "f16", gguf type, type],
        needs = ["llama.cpp", "f16"],
      }
      in
      [install "llama.cpp", install "gguf", convert]
      @ std.array.map quantise (std.array.filter ((!=) "f16") quantisations),

  llama_cpp
    | doc "An experiment's `engine` and `needs`, for a quantisation and a number of threads."
    | String -> Number -> { _ | Dyn }
    = fun quantisation threads => {
      engine = {
        kind = 'llama_cpp,
        model = gguf quantisation,
        args = ["--threads", threads],
        launcher = with_tool "llama.cpp",
      },
      needs = ["llama.cpp", quantisation],
    },
}
