-- vllm-rate-power.ncl in Dhall. Both give the same plan, with the same IDs.
let llem = env:LLEM ? ./llem.dhall

let engine =
      llem.Engine::{
      , kind = llem.EngineKind.vllm
      , model = Some "Qwen/Qwen2.5-7B-Instruct"
      , args = [ "--max-model-len", "2048" ]
      }

let slo = llem.Slo::{ ttft_seconds = Some 0.5, tpot_seconds = Some 0.05 }

let serve =
      \(rate : Double) ->
      \(watts : Double) ->
        let workload =
              llem.Workload::{
              , input_tokens = Some 512
              , max_tokens = Some 256
              , rate = Some rate
              , warmup_seconds = Some 15.0
              , duration_seconds = Some 90.0
              , window = llem.Window.steady
              , slo = Some slo
              }

        let gpu = llem.Gpu::{ power_limit_watts = Some watts }

        in  llem.point llem.Experiment::{ engine = Some engine, workload = Some workload, gpu }

let each_limit = \(rate : Double) -> llem.axis.doubles "watts" [ 200.0, 250.0, 300.0 ] (serve rate)

let grid = llem.axis.doubles "rate" [ 2.0, 8.0, 32.0 ] each_limit

in  llem.Study::{
    , name = "vllm-rate-power"
    , question = llem.Question::{
      , metric = Some "joules_per_output_token"
      , where = [ "slo_attainment>=0.95" ]
      , by = [ "rate" ]
      }
    , execution = llem.Execution::{
      , cycles = 3
      , order = llem.Order.shuffle
      , keep_engine = llem.KeepEngine.cycle
      , config_gap_seconds = 30.0
      , cycle_gap_seconds = 120.0
      , cool_down = Some llem.CoolDown.default
      }
    , measurement = llem.Measurement::{ require_energy = True }
    , experiments = llem.sweep grid
    }
