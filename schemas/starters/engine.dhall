-- `llem plan` shows what this would run, and `llem exec` runs it.
let llem = env:LLEM ? ./llem.dhall

-- @NOTE@
let engine = llem.Engine::{ kind = llem.EngineKind.@KIND@, @FIELD@ = Some "@VALUE@" }

-- Built-in prompts; add `prompts = Some "file.jsonl"` for your own.
let serve =
      \(concurrency : Natural) ->
        let workload = llem.Workload::{ requests = Some 32, max_tokens = Some 64, concurrency = Some concurrency }

        in  llem.point llem.Experiment::{ engine = Some engine, workload = Some workload }

-- Three runs of each experiment give a confidence interval; the gaps let the hardware cool.
let execution =
      llem.Execution::{
      , cycles = 3
      , order = llem.Order.shuffle
      , config_gap_seconds = 10.0
      , cycle_gap_seconds = 30.0
      }

let experiments = llem.sweep (llem.axis.naturals "concurrency" [ 1, 8 ] serve)

in  llem.Study::{ name = "my-study", execution, experiments }
