-- quickstart.ncl in Dhall. Both give the same plan, with the same IDs.
let llem = env:LLEM ? ./llem.dhall

let shell = \(script : Text) -> [ "sh", "-c", script ]

let corpus =
      llem.Step::{
      , name = "corpus"
      , command = shell "cd \"$LLEM_RUN_DIR\" && seq 1000000 > sorted.txt && shuf sorted.txt > shuffled.txt"
      }

let compress =
      \(data : Text) ->
      \(level : Natural) ->
        llem.point
          llem.Experiment::{
          , command = shell "gzip -${Natural/show level} < \"$LLEM_RUN_DIR/${data}.txt\" > \"$LLEM_NODE_DIR/out.gz\""
          , needs = [ "corpus" ]
          , score = shell "stat -c '{\"compressed_bytes\": %s}' \"$LLEM_NODE_DIR/out.gz\" > \"$LLEM_METRICS\""
          , cleanup = shell "rm -f \"$LLEM_NODE_DIR/out.gz\""
          }

-- An axis calls a function for each value, and records the value as a param. Two make a grid.
let each_level = \(data : Text) -> llem.axis.naturals "level" [ 1, 9 ] (compress data)

let grid = llem.axis.texts "data" [ "sorted", "shuffled" ] each_level

in  llem.Study::{
    , name = "quickstart"
    , execution = llem.Execution::{
      , cycles = 3
      , order = llem.Order.shuffle
      , config_gap_seconds = 1.0
      , cycle_gap_seconds = 3.0
      }
    , measurement = llem.Measurement::{ baseline_seconds = 3.0 }
    , setup = [ corpus ]
    , experiments = llem.sweep grid
    }
