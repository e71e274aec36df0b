{- The study library of llem, for Dhall.

   Import it as `env:LLEM ? ./llem.dhall`: llem answers the first with its built-in copy, and a file of
   this name beside a study is for editors and for the `dhall` command. `llem init --dhall` writes one.

   Two things shape it. llem's parser slows down with each level of brackets, so all is named and shallow.
   Its evaluator copies every variable in scope at each step, so the loops of a sweep come first.
-}

let join_few =
      \(a : Type) -> \(b : Type) -> \(f : a -> List b) -> \(list : List a) ->
        let Result = List b
        let nothing = [] : Result
        let step = \(item : a) -> \(rest : Result) -> f item # rest
        in  List/fold a list Result step nothing

-- `#` copies both lists, so a long result is gathered in batches.
let join_many =
      \(a : Type) -> \(b : Type) -> \(f : a -> List b) -> \(list : List a) ->
        let nothing = [] : List b
        let State = { room : Natural, new : List b, done : List b }
        let flush = \(state : State) -> { room = 99, new = nothing, done = state.new # state.done }
        let step =
              \(item : a) -> \(last : State) ->
                let state = if Natural/isZero last.room then flush last else last
                in  state // { room = Natural/subtract 1 state.room, new = f item # state.new }
        let last = List/fold a list State step { room = 99, new = nothing, done = nothing }
        in  last.new # last.done

-- `concat_map A B f list` joins the lists that `f` gives.
let concat_map =
      \(a : Type) -> \(b : Type) -> \(f : a -> List b) -> \(list : List a) ->
        let length = List/length a list
        let excess = Natural/subtract 500 length
        let join = if Natural/isZero excess then join_few else join_many
        in  join a b f list

let walk_axis =
      \(E : Type) -> \(P : Type) -> \(a : Type) -> \(values : List a) -> \(describe : a -> List P) ->
      \(make : a -> List P -> List E) -> \(outer : List P) ->
        let visit = \(value : a) -> make value (describe value # outer) in concat_map a E visit values

-- `map A B f list` applies `f` to each item.
let map =
      \(a : Type) -> \(b : Type) -> \(f : a -> b) ->
        let single = \(item : a) -> [ f item ] in concat_map a b single

-- `filter A keep list` gives the items that `keep` accepts.
let filter =
      \(a : Type) -> \(keep : a -> Bool) ->
        let kept = \(item : a) -> if keep item then [ item ] else [] : List a
        in  concat_map a a kept

-- `at_most a b` is a ≤ b.
let at_most =
      \(a : Natural) -> \(b : Natural) -> let excess = Natural/subtract b a in Natural/isZero excess

let equal = \(a : Natural) -> \(b : Natural) -> at_most a b && at_most b a

let Naturals = List Natural

let doubled = \(number : Natural) -> 2 * number

let all_powers =
      let more = \(powers : Naturals) -> [ 1 ] # map Natural Natural doubled powers
      in  Natural/fold 40 Naturals more [ 1 ]

-- `powers_of_two 1 8` is [ 1, 2, 4, 8 ]. It goes up to 2^40.
let powers_of_two =
      \(from : Natural) -> \(to : Natural) ->
        let inside = \(power : Natural) -> at_most from power && at_most power to
        in  filter Natural inside all_powers

-- `range 100 300 100` is [ 100, 200, 300 ]: from, up to and including, step.
let range =
      \(from : Natural) -> \(to : Natural) -> \(step : Natural) ->
        let halve =
              \(power : Natural) ->
                let stride = power * step
                let beyond = Natural/subtract stride (to + 1)
                let split =
                      \(number : Natural) ->
                        let room = Natural/subtract number beyond
                        in  if Natural/isZero room then [ number ] else [ number, number + stride ]
                in  concat_map Natural Natural split
        let first = if at_most 1 step && at_most from to then [ from ] else [] : Naturals
        let powers = powers_of_two 1 524288
        in  List/fold Natural powers Naturals halve first

-- `geometric 1 4 3` is [ 1, 4, 16 ]: from, factor, count.
let geometric =
      \(from : Natural) -> \(factor : Natural) -> \(count : Natural) ->
        let scaled = \(number : Natural) -> factor * number
        let more = \(rest : Naturals) -> [ from ] # map Natural Natural scaled rest
        let nothing = [] : Naturals
        in  Natural/fold count Naturals more nothing

let to_double = \(number : Natural) -> let whole = Natural/toInteger number in Integer/toDouble whole

let Order = < interleave | sequential | reverse | shuffle | latin_square >

let OnFailure = < continue | skip_experiment | stop >

let EngineKind = < llama_cpp | vllm | sglang | tensorrt_llm | ollama | transformers | openai >

let OutputLength = < fixed | natural >

let Window = < whole | steady >

let Api = < chat | completions >

-- A param, or a field of `extra_body`, where `raw_json` holds anything nested.
let Value =
      < text : Text
      | natural : Natural
      | integer : Integer
      | double : Double
      | bool : Bool
      | null
      | raw_json : Text
      >

let Param = { mapKey : Text, mapValue : Value }

-- Written `toMap { threads = llem.Value.natural 4 }`.
let Values = List Param

let Variable = { mapKey : Text, mapValue : Text }

-- Written `toMap { OMP_NUM_THREADS = "4" }`.
let Env = List Variable

let Words = List Text

let no_words = [] : Words

let no_values = [] : Values

let no_env = [] : Env

-- After its fixed seconds, a gap goes on until the devices are near their idle temperature.
let CoolDown = { within_celsius : Double, max_seconds : Double }

let cool_down = { within_celsius = 2.0, max_seconds = 300.0 }

-- Repeats an experiment until its 95% interval is within `precision` of the mean.
let Until = { metric : Text, precision : Double, max_cycles : Natural }

let until = { precision = 0.02 }

let Execution =
      { cycles : Natural
      , order : Order
      , seed : Optional Natural
      , config_gap_seconds : Double
      , cycle_gap_seconds : Double
      , timeout_seconds : Optional Double
      , stall_seconds : Optional Double
      , retries : Natural
      , grace_seconds : Double
      , cleanup_timeout_seconds : Double
      , max_consecutive_failures : Natural
      , max_seconds : Optional Double
      , on_failure : OnFailure
      , cool_down : Optional CoolDown
      , until : Optional Until
      }

let execution =
      { cycles = 1
      , order = Order.interleave
      , seed = None Natural
      , config_gap_seconds = 0.0
      , cycle_gap_seconds = 0.0
      , timeout_seconds = None Double
      , stall_seconds = None Double
      , retries = 0
      , grace_seconds = 2.0
      , cleanup_timeout_seconds = 30.0
      , max_consecutive_failures = 10
      , max_seconds = None Double
      , on_failure = OnFailure.continue
      , cool_down = None CoolDown
      , until = None Until
      }

-- An outside meter, whose command prints one reading in watts per line.
let Meter = { name : Text, command : Words }

let no_meters = [] : List Meter

let Measurement =
      { energy : Optional Words
      , gpus : Optional Words
      , baseline_seconds : Double
      , interval_seconds : Double
      , require_energy : Bool
      , meters : List Meter
      }

let measurement =
      { energy = None Words
      , gpus = None Words
      , baseline_seconds = 30.0
      , interval_seconds = 0.1
      , require_energy = False
      , meters = no_meters
      }

-- What steps and experiments have in common. A limit of `None` is that of `execution`.
let Process =
      { name : Text
      , command : Words
      , env : Env
      , cwd : Optional Text
      , needs : Words
      , timeout_seconds : Optional Double
      , stall_seconds : Optional Double
      , retries : Optional Natural
      , grace_seconds : Optional Double
      }

let process =
      { env = no_env
      , cwd = None Text
      , needs = no_words
      , timeout_seconds = None Double
      , stall_seconds = None Double
      , retries = None Natural
      , grace_seconds = None Double
      }

let Gpu =
      { power_limit_watts : Optional Double
      , clock_mhz : Optional Natural
      , memory_clock_mhz : Optional Natural
      }

let gpu = { power_limit_watts = None Double, clock_mhz = None Natural, memory_clock_mhz = None Natural }

let Engine =
      { kind : EngineKind
      , model : Optional Text
      , args : Words
      , ready_timeout_seconds : Optional Double
      , launcher : Words
      , command : Words
      , ready_path : Optional Text
      , url : Optional Text
      , api_key_env : Optional Text
      , prefix_cache : Bool
      }

let engine =
      { model = None Text
      , args = no_words
      , ready_timeout_seconds = None Double
      , launcher = no_words
      , command = no_words
      , ready_path = None Text
      , url = None Text
      , api_key_env = None Text
      , prefix_cache = False
      }

let Slo = { ttft_seconds : Optional Double, tpot_seconds : Optional Double }

let slo = { ttft_seconds = None Double, tpot_seconds = None Double }

let Workload =
      { prompts : Optional Text
      , input_tokens : Optional Natural
      , requests : Optional Natural
      , duration_seconds : Optional Double
      , concurrency : Optional Natural
      , rate : Optional Double
      , trace : Optional Text
      , max_tokens : Optional Natural
      , output_length : OutputLength
      , warmup : Optional Natural
      , warmup_seconds : Optional Double
      , window : Window
      , api : Api
      , temperature : Double
      , seed : Natural
      , extra_body : Values
      , save_responses : Bool
      , slo : Optional Slo
      , request_timeout_seconds : Optional Double
      }

let workload =
      { prompts = None Text
      , input_tokens = None Natural
      , requests = None Natural
      , duration_seconds = None Double
      , concurrency = None Natural
      , rate = None Double
      , trace = None Text
      , max_tokens = None Natural
      , output_length = OutputLength.fixed
      , warmup = None Natural
      , warmup_seconds = None Double
      , window = Window.whole
      , api = Api.chat
      , temperature = 0.0
      , seed = 0
      , extra_body = no_values
      , save_responses = False
      , slo = None Slo
      , request_timeout_seconds = None Double
      }

-- A `command`, or an `engine` with a `workload`. An empty name is made from `params`.
let Experiment =
          Process
    //\\  { params : Values
          , engine : Optional Engine
          , workload : Optional Workload
          , prepare : Words
          , score : Words
          , cleanup : Words
          , inputs : Words
          , gpu : Gpu
          }

let experiment =
          process
      //  { name = ""
          , params = no_values
          , command = no_words
          , engine = None Engine
          , workload = None Workload
          , prepare = no_words
          , score = no_words
          , cleanup = no_words
          , inputs = no_words
          , gpu
          }

let Experiments = List Experiment

let no_steps = [] : List Process

let Study =
      { name : Text
      , experiments : Experiments
      , setup : List Process
      , finish : List Process
      , execution : Execution
      , measurement : Measurement
      }

let study = { setup = no_steps, finish = no_steps, execution, measurement }

{- A sweep is axes around a point. Each axis takes a param's name, its values, and a function from one value
   to what lies inside; `sweep` turns the whole into experiments, each with its params:

       llem.sweep (llem.axis.naturals "level" [ 1, 6 ] (\(level : Natural) ->
                   llem.axis.texts "tool" [ "gzip", "xz" ] (\(tool : Text) ->
                   llem.point llem.Experiment::{ command = [ tool, "-${Natural/show level}" ] })))
-}
let Sweep = Values -> Experiments

let sweep = \(axes : Sweep) -> axes no_values

let point = \(each : Experiment) -> \(params : Values) -> [ each // { params = params # each.params } ]

-- `axis.rows Row table describe inside` is for axes that move together: `describe` gives a row's params.
let rows = walk_axis Experiment Param

let column =
      \(a : Type) -> \(wrap : a -> Value) -> \(mapKey : Text) -> \(values : List a) ->
        let describe = \(value : a) -> [ { mapKey, mapValue = wrap value } ] in rows a values describe

let axis =
      { naturals = column Natural Value.natural
      , integers = column Integer Value.integer
      , doubles = column Double Value.double
      , texts = column Text Value.text
      , bools = column Bool Value.bool
      , rows
      }

-- `exclude unwanted inside` leaves a point, or further axes, out of a sweep where `unwanted` holds.
let exclude =
      let nowhere = \(params : Values) -> [] : Experiments
      in  \(unwanted : Bool) -> \(inside : Sweep) -> if unwanted then nowhere else inside

-- `let Mine = llem.with_defaults llem.Experiment::{ … }` makes `Mine::{ … }` start from those fields.
let with_defaults = \(default : Experiment) -> { Type = Experiment, default }

-- `cache` is the models' folder, by default HF_HOME; `mounts` are absolute paths; `args` go to the tool.
let Container = { image : Text, cache : Text, mounts : Words, args : Words }

let container = { cache = "", mounts = no_words, args = no_words }

-- These scripts are part of an experiment's ID, and must stay the same as in llem.ncl.
let on_host =
      \(gpu_flags : Text) -> \(start : Text) ->
            "gpus=$1 cache=\${2:-\${HF_HOME:-$HOME/.cache/huggingface}} tool=$3 verb=$4; shift 4; "
        ++  "mkdir -p -- \"$cache\" && cache=$(realpath -- \"$cache\") || exit; "
        ++  gpu_flags
        ++  "; export HF_HOME=\"$cache\" OLLAMA_MODELS=\"$cache/ollama\"; exec \"$tool\" \"$verb\" "
        ++  start
        ++  " \"$@\""

let volumes = "--volume \"$cache:$cache\" --volume \"$PWD:$PWD\" --workdir \"$PWD\""

let in_image =
          "[ ! -x /app/llama-server ] || export PATH=\"/app:$PATH\" LD_LIBRARY_PATH=\"/app:$LD_LIBRARY_PATH\"; "
      ++  "[ -z \"$BASH_ENV\" ] || exec bash -c 'exec \"$@\"' bash \"$@\"; exec \"$@\""

let is_empty = \(words : Words) -> let count = List/length Text words in Natural/isZero count

let Tool = { start : Words, script : Text, mount : Text, flags : Env -> Words, remove : Words }

let contained =
      \(tool : Tool) -> \(options : Container) -> \(each : Experiment) ->
        let mounted = \(path : Text) -> let both = path ++ ":" ++ path in [ tool.mount, both ]
        let launcher =
                [ "sh", "-c", tool.script, "sh", "{gpus}", options.cache ]
              # tool.start
              # tool.flags each.env
              # concat_map Text Text mounted options.mounts
              # options.args
              # [ options.image, "sh", "-c", in_image, "sh" ]
        let launched = \(own : Engine) -> own // { launcher = launcher # own.launcher }
        -- Without an engine, this one makes llem refuse the study instead of running it outside the image.
        let stand_in = engine // { kind = EngineKind.openai, command = each.command }
        let inside = merge { None = launched stand_in, Some = launched } each.engine
        let spaced = \(word : Text) -> \(rest : Text) -> " " ++ word ++ rest
        let script = "command" ++ List/fold Text tool.remove Text spaced "; exec \"$@\""
        let first = if is_empty tool.remove || is_empty each.cleanup then tool.remove else [ "sh", "-c", script, "sh" ]
        in  each // { engine = Some inside, cleanup = first # each.cleanup }

let daemon_flags =
      \(env : Env) ->
        let passed = \(variable : Variable) -> [ "--env", variable.mapKey ]
        in    [ "--rm", "--name", "{attempt}", "--network", "host", "--ipc", "host", "--entrypoint", "" ]
            # [ "--env", "HF_HOME", "--env", "HF_TOKEN", "--env", "OLLAMA_MODELS" ]
            # concat_map Variable Text passed env

-- `docker llem.Container::{ image = "vllm/vllm-openai" } experiment` runs its engine in that image.
let docker =
      let start = [ "docker", "run" ]
      let script = on_host "[ -z \"$gpus\" ] || set -- --gpus \"\\\"device=$gpus\\\"\" \"$@\"" volumes
      let remove = [ "docker", "rm", "--force", "{attempt}" ]
      in  contained { start, script, mount = "--volume", flags = daemon_flags, remove }

let podman =
      let start = [ "podman", "run" ]
      let script = on_host "IFS=,; for gpu in $gpus; do set -- --device \"nvidia.com/gpu=$gpu\" \"$@\"; done" volumes
      let flags = \(env : Env) -> [ "--security-opt", "label=disable" ] # daemon_flags env
      let remove = [ "podman", "rm", "--force", "--ignore", "{attempt}" ]
      in  contained { start, script, mount = "--volume", flags, remove }

let apptainer =
      let start = [ "apptainer", "exec" ]
      let gpu_flags = "export APPTAINERENV_CUDA_VISIBLE_DEVICES=\"$gpus\"; [ -z \"$gpus\" ] || set -- --nv \"$@\""
      let script = on_host gpu_flags "--bind \"$cache\" --bind \"$PWD\" --pwd \"$PWD\""
      let flags = \(env : Env) -> no_words
      in  contained { start, script, mount = "--bind", flags, remove = no_words }

let nothing = {=}

in  { Study = { Type = Study, default = study }
    , Execution = { Type = Execution, default = execution }
    , CoolDown = { Type = CoolDown, default = cool_down }
    , Until = { Type = Until, default = until }
    , Measurement = { Type = Measurement, default = measurement }
    , Meter = { Type = Meter, default = nothing }
    , Step = { Type = Process, default = process }
    , Experiment = { Type = Experiment, default = experiment }
    , Gpu = { Type = Gpu, default = gpu }
    , Engine = { Type = Engine, default = engine }
    , Workload = { Type = Workload, default = workload }
    , Slo = { Type = Slo, default = slo }
    , Container = { Type = Container, default = container }
    , Order
    , OnFailure
    , EngineKind
    , OutputLength
    , Window
    , Api
    , Value
    , Sweep
    , sweep
    , axis
    , point
    , exclude
    , with_defaults
    , range
    , geometric
    , powers_of_two
    , map
    , concat_map
    , filter
    , at_most
    , equal
    , to_double
    , docker
    , podman
    , apptainer
    }
