-- `llem plan` shows what this would run, and `llem exec` runs it.
let llem = env:LLEM ? ./llem.dhall

-- Put your own params and command here. No shell reads the words, unless you ask for one as here.
let compress =
      \(level : Natural) ->
        let command = [ "sh", "-c", "seq 1000000 | gzip -${Natural/show level} | wc -c" ]

        in  llem.point llem.Experiment::{ command }

-- Three runs of each experiment give a confidence interval. On a GPU, make the gaps a minute or more.
let execution =
      llem.Execution::{
      , cycles = 3
      , order = llem.Order.shuffle
      , config_gap_seconds = 0.5
      , cycle_gap_seconds = 1.0
      }

in  llem.Study::{
    , name = "my-study"
    , execution
    -- Idle time measured first, where there is an energy meter. For real results, drop this field (30 s).
    , measurement = llem.Measurement::{ baseline_seconds = 3.0 }
    , experiments = llem.sweep (llem.axis.naturals "level" [ 1, 9 ] compress)
    }
