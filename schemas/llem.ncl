# The study library of llem, for Nickel.
#
# `import "llem.ncl"` always gives the copy built into llem. A file of this name beside a study is
# for editors and for the `nickel` command, and `llem init` writes one.
let most_experiments = 1000000 in

# The primitives under std.array and std.record, whose contracts would triple the cost of a sweep.
let length = fun array => %array/length% array in
let at = fun index array => %array/at% array index in
let generate = fun count make => %array/generate% count make in

let kind_of = fun value =>
  std.typeof value
  |> match {
    'Number => "a number",
    'String => "a string",
    'Bool => "a boolean",
    'Enum => "a tag",
    'Array => "a list",
    'Record => "a record",
    'Function => "a function",
    _ => "null",
  }
in
let expect = fun holds message rest => if holds then rest else std.fail_with message in
let within_limit = fun caller count rest =>
  expect
    (count <= most_experiments)
    "llem.%{caller} would make %{std.to_string count} values; the limit is 1,000,000"
    rest
in
let numbers = fun caller values rest =>
  expect
    (std.array.all std.is_number values)
    "llem.%{caller} takes numbers, found %{values |> std.array.map kind_of |> std.string.join ", "}"
    rest
in
let checked_axes = fun caller axes =>
  expect
    (std.is_record axes)
    "llem.%{caller} takes a record of lists, such as { batch = [1, 8] }, found %{kind_of axes}"
    (
      %record/map% axes (fun name values =>
        expect
          (std.is_array values)
          "llem.%{caller}: the axis `%{name}` must be a list, found %{kind_of values}; write %{name} = [ … ]"
          values
      )
    )
in

# The last list varies fastest. Each item is made from its index, and only when it is needed.
let strides_of = fun lists =>
  std.array.fold_right
    (fun list after => { count = after.count * length list, strides = [after.count] @ after.strides })
    { count = 1, strides = [] }
    lists
in
let pick = fun index stride list => at (((index - index % stride) / stride) % length list) list in
let grid_of = fun caller written =>
  let axes = checked_axes caller written in
  let { count, strides } = strides_of (std.record.values axes) in
  let stride_of =
    std.array.zip_with (fun field value => { include field, include value }) (std.record.fields axes) strides
    |> std.record.from_array
  in
  within_limit caller count {
    size = count,
    point = fun index => %record/map% axes (fun name values => pick index stride_of."%{name}" values),
  }
in
let space_of = fun caller axes_or_points =>
  if std.is_array axes_or_points then
    {
      size = length axes_or_points,
      point = fun index =>
        let item = at index axes_or_points in
        expect
          (std.is_record item)
          "llem.%{caller} takes a list of records, such as [{ batch = 1 }], found %{kind_of item} in it"
          item,
    }
  else
    grid_of caller axes_or_points
in
let points_of = fun caller axes_or_points =>
  let { size, point } = space_of caller axes_or_points in generate size point
in
let rec overridden = fun base changes =>
  if std.is_record base && std.is_record changes then
    std.array.fold_left
      (fun result name =>
        let change = changes."%{name}" in
        let value = if %record/has_field% name base then overridden base."%{name}" change else change in
        std.record.update name value result
      )
      base
      (%record/fields% changes)
  else
    changes
in
let spaced = fun caller from to count place =>
  numbers caller [from, to, count] (
    expect (std.number.is_integer count && count >= 1) "llem.%{caller} needs a whole count of 1 or more" (
      within_limit caller count (generate count (fun index => if index == 0 then from else place (index / (count - 1))))
    )
  )
in
let rec six_digits = fun value =>
  if value < 100000 then
    six_digits (value * 10) / 10
  else if value >= 1000000 then
    six_digits (value / 10) * 10
  else
    std.number.floor (value + 0.5)
in

# These scripts are part of an experiment's ID, and must stay the same as in llem.dhall.
let on_host = fun gpu_flags start =>
  m%"gpus=$1 cache=${2:-${HF_HOME:-$HOME/.cache/huggingface}} tool=$3 verb=$4; shift 4; "%
  ++ m%"mkdir -p -- "$cache" && cache=$(realpath -- "$cache") || exit; "%
  ++ gpu_flags
  ++ m%"; export HF_HOME="$cache" OLLAMA_MODELS="$cache/ollama"; exec "$tool" "$verb" "%
  ++ start
  ++ " \"$@\""
in
let volumes = m%"--volume "$cache:$cache" --volume "$PWD:$PWD" --workdir "$PWD""% in
let in_image =
  m%"[ ! -x /app/llama-server ] || export PATH="/app:$PATH" LD_LIBRARY_PATH="/app:$LD_LIBRARY_PATH"; "%
  ++ m%"[ -z "$BASH_ENV" ] || exec bash -c 'exec "$@"' bash "$@"; exec "$@""%
in
let flagged = fun flag values => std.array.flat_map (fun value => [flag, value]) values in
let given = fun name fallback record =>
  if std.is_record record && std.record.has_field name record && record."%{name}" != null then
    record."%{name}"
  else
    fallback
in
let contained = fun { tool, verb, script, mount, flags, remove } container experiment =>
  let options = ["image", "cache", "mounts", "args"] in
  let engine = given "engine" null experiment in
  expect
    (std.is_string (given "image" null container))
    "llem.%{tool} takes a record such as { image = \"vllm/vllm-openai\" } and then an experiment"
    (
      let unknown = std.record.fields container |> std.array.filter (fun name => !(std.array.elem name options)) in
      expect
        (unknown == [])
        "llem.%{tool}: unknown option `%{std.string.join "`, `" unknown}`; expected %{std.string.join ", " options}"
        (
          expect (std.is_record engine) "llem.%{tool} takes an experiment with an `engine`" (
            let own_cleanup = given "cleanup" [] experiment in
            overridden experiment {
              engine.launcher =
                ["sh", "-c", script, "sh", "{gpus}", given "cache" "" container, tool, verb]
                @ flags (std.record.fields (given "env" {} experiment))
                @ flagged mount (given "mounts" [] container |> std.array.map (fun path => "%{path}:%{path}"))
                @ given "args" [] container
                @ [container.image, "sh", "-c", in_image, "sh"]
                @ given "launcher" [] experiment.engine,
              cleanup =
                if remove == [] || own_cleanup == [] then
                  remove @ own_cleanup
                else
                  ["sh", "-c", m%"command %{std.string.join " " remove}; exec "$@""%, "sh"] @ own_cleanup,
            }
          )
        )
    )
in
let daemon_flags = fun variables =>
  ["--rm", "--name", "{attempt}", "--network", "host", "--ipc", "host", "--entrypoint", ""]
  @ flagged "--env" (["HF_HOME", "HF_TOKEN", "OLLAMA_MODELS"] @ variables)
in

let Check = fun expected holds =>
  std.contract.from_validator (fun value =>
    if value == null || holds value then 'Ok else 'Error { message = "expected %{expected}" }
  )
in
let Maybe = fun Contract =>
  std.contract.custom (fun label value =>
    if value == null then 'Ok null else std.contract.check Contract label value
  )
in
let Choice = fun names =>
  let fold = fun name => std.to_string name |> std.string.lowercase |> std.string.replace_regex "[^a-z0-9]" "" in
  Check
    "one of %{std.string.join ", " names}"
    (fun value =>
      (std.is_string value || std.is_enum value) && std.array.elem (fold value) (std.array.map fold names)
    )
in
let Text = Check "a string" (fun value => std.is_string value || std.is_enum value) in
let Word = Check "a string or a number" (fun value => std.is_string value || std.is_enum value || std.is_number value) in
let Flag = Check "true or false" std.is_bool in
let Amount = Check "a number, 0 or more" (fun value => std.is_number value && value >= 0) in
let Positive = Check "a number above 0" (fun value => std.is_number value && value > 0) in
let Whole = fun least =>
  Check
    "a whole number, %{std.to_string least} or more"
    (fun value => std.is_number value && std.number.is_integer value && value >= least)
in
let Texts = Maybe (Array Text) in
let Words = Maybe (Array Word) in
let Env = Maybe { _ | Word } in
let Data = Maybe { _ | Dyn } in
{
  sweep
    | doc m%"
      `sweep axes make` gives an experiment `make p` for each point `p`, and records `p` as its `params`.
      `axes` is a record of lists, for their grid, or a list of points from `zip`, `cross` or `exclude`.

      ```nickel ignore
      llem.sweep { tool = ["gzip", "xz"], level = [1, 6] } (fun p => { command = ["./bench", p.tool, p.level] })
      ```
    "%
    = fun axes make =>
      let { size, point } = space_of "sweep" axes in
      expect
        (std.is_function make)
        "llem.sweep takes axes and then a function such as (fun p => { command = … }), found %{kind_of make}"
        (
          generate size (fun index =>
            let p = point index in
            let experiment = make p in
            if std.is_record experiment then experiment & { params = p } else experiment
          )
        ),

  grid
    | doc m%"
      Every combination of the axes' values, as a list of points. Axes go in alphabetical order, the
      last varying fastest: `grid { a = [1, 2], b = [3, 4] }` starts `{ a = 1, b = 3 }`, `{ a = 1, b = 4 }`.
    "%
    = fun axes => points_of "grid" axes,

  zip
    | doc m%"
      Axes that move together: `zip { model = ["8b", "70b"], gpus = [1, 4] }` is two points, not four.
    "%
    = fun written =>
      let axes = checked_axes "zip" written in
      let lengths = std.record.values axes |> std.array.map length in
      let count = std.array.at_or 0 0 lengths in
      expect
        (std.array.all (fun each => each == count) lengths)
        (
          "llem.zip needs axes of one length, found "
          ++ (
            std.record.to_array axes
            |> std.array.map (fun axis => "%{std.to_string (length axis.value)} in `%{axis.field}`")
            |> std.string.join ", "
          )
        )
        (generate count (fun index => %record/map% axes (fun _name values => at index values))),

  cross
    | doc m%"
      Every combination of one point from each part, the last varying fastest. A part is a record of axes
      or a list of points: `cross [zip { model = […], gpus = […] }, { batch = [1, 8] }]`.
    "%
    = fun parts =>
      expect (std.is_array parts) "llem.cross takes a list of parts, found %{kind_of parts}" (
        let before = fun part later =>
          let points = points_of "cross" part in
          { size = later.size * length points, point = fun index => pick index later.size points & later.point index }
        in
        let { size, point } = std.array.fold_right before { size = 1, point = fun _index => {} } parts in
        within_limit "cross" size (generate size point)
      ),

  exclude
    | doc m%"
      `exclude unwanted axes` gives the points of `axes` (or of a list of points) but the unwanted ones.
      `unwanted` is a test, `(fun p => p.batch > 8)`, some params, `{ model = "70b", gpus = 1 }`, or a list of either.
    "%
    = fun unwanted axes =>
      let rec test_of = fun rule =>
        if std.is_function rule then
          rule
        else if std.is_array rule then
          std.array.fold_right
            (fun each others => let test = test_of each in fun point => test point || others point)
            (fun _point => false)
            rule
        else if std.is_record rule then
          std.array.fold_right
            (fun name others =>
              let test = test_of rule."%{name}" in
              fun point =>
                expect
                  (%record/has_field% name point)
                  "llem.exclude: no axis `%{name}`; the axes are %{std.record.fields point |> std.string.join ", "}"
                  (test point."%{name}" && others point)
            )
            (fun _point => true)
            (std.record.fields rule)
        else
          fun value => value == rule
      in
      let is_unwanted = test_of unwanted in
      let points = points_of "exclude" axes in
      # std.array.filter copies its result at every item, which halving the list keeps from being quadratic.
      let rec kept = fun start count =>
        if count == 1 then
          let point = at start points in if is_unwanted point then [] else [point]
        else
          let half = (count - count % 2) / 2 in kept start half @ kept (start + half) (count - half)
      in
      if length points == 0 then [] else kept 0 (length points),

  range
    | doc "`range from to step` counts up to and including `to`: `range 100 300 100` is `[100, 200, 300]`."
    = fun from to step =>
      numbers "range" [from, to, step] (
        expect (step != 0 && (to - from) / step >= 0) "llem.range takes from, to and a step that leads there" (
          let count = std.number.floor ((to - from) / step) + 1 in
          within_limit "range" count (generate count (fun index => from + index * step))
        )
      ),

  linear
    | doc "`linear from to count` spaces values evenly, both ends included: `linear 0 1 3` is `[0, 0.5, 1]`."
    = fun from to count => spaced "linear" from to count (fun share => from + (to - from) * share),

  logarithmic
    | doc m%"
      `logarithmic from to count` spaces values by a constant factor, both ends included, rounded to six
      digits so that IDs are the same on every machine: `logarithmic 1 100 3` is `[1, 10, 100]`.
    "%
    = fun from to count =>
      spaced "logarithmic" from to count (fun share =>
        expect
          (from > 0 && to > 0)
          "llem.logarithmic needs both ends above 0"
          (if share == 1 then to else six_digits (from * std.number.pow (to / from) share))
      ),

  geometric
    | doc "`geometric from factor count` multiplies at each step: `geometric 1 4 3` is `[1, 4, 16]`."
    = fun from factor count =>
      numbers "geometric" [factor] (
        spaced "geometric" from from count (fun share => from * std.number.pow factor (share * (count - 1)))
      ),

  powers_of_two
    | doc "`powers_of_two from to` gives those between the two, inclusive: `powers_of_two 1 8` is `[1, 2, 4, 8]`."
    = fun from to =>
      numbers "powers_of_two" [from, to] (
        let rec upwards = fun power =>
          if power > to then [] else (if power >= from then [power] else []) @ upwards (power * 2)
        in
        upwards 1
      ),

  override
    | doc m%"
      `override base changes` is `base` with `changes` put in, at any depth. Where `&` would refuse two
      values, the change wins; a list is replaced whole, and null brings the default back.
    "%
    = fun base changes =>
      expect
        (std.is_record base && std.is_record changes)
        "llem.override takes two records, found %{kind_of base} and %{kind_of changes}"
        (overridden base changes),

  with_defaults
    | doc "`with_defaults shared experiments` gives each experiment the fields of `shared` that it does not set itself."
    = fun shared experiments =>
      expect
        (std.is_record shared && std.is_array experiments)
        "llem.with_defaults takes a record and a list, found %{kind_of shared} and %{kind_of experiments}"
        (generate (length experiments) (fun index => overridden shared (at index experiments))),

  docker
    | doc m%"
      `docker { image = "vllm/vllm-openai" } experiment` runs the experiment's engine in that image, with its
      GPUs, port and variables, and removes the container afterwards. Further options: `cache` (the models'
      folder; default HF_HOME), `mounts` (further absolute paths to share) and `args` (for `docker run`).
    "%
    =
      contained {
        tool = "docker",
        verb = "run",
        script = on_host m%"[ -z "$gpus" ] || set -- --gpus "\"device=$gpus\"" "$@""% volumes,
        mount = "--volume",
        flags = daemon_flags,
        remove = ["docker", "rm", "--force", "{attempt}"],
      },

  podman
    | doc "As `docker`, through Podman, which finds GPUs by their CDI names."
    =
      contained {
        tool = "podman",
        verb = "run",
        script = on_host m%"IFS=,; for gpu in $gpus; do set -- --device "nvidia.com/gpu=$gpu" "$@"; done"% volumes,
        mount = "--volume",
        flags = fun variables => ["--security-opt", "label=disable"] @ daemon_flags variables,
        remove = ["podman", "rm", "--force", "--ignore", "{attempt}"],
      },

  apptainer
    | doc "As `docker`, through Apptainer. `image` is a .sif file or a URI such as \"docker://vllm/vllm-openai\"."
    =
      contained {
        tool = "apptainer",
        verb = "exec",
        script =
          on_host
            m%"export APPTAINERENV_CUDA_VISIBLE_DEVICES="$gpus"; [ -z "$gpus" ] || set -- --nv "$@""%
            m%"--bind "$cache" --bind "$PWD" --pwd "$PWD""%,
        mount = "--bind",
        flags = fun _variables => [],
        remove = [],
      },

  Study
    | doc "A whole study. Any optional field may also be null, which means its default."
    = {
      name | Text | doc "Names the run's folder, and seeds the shuffle.",
      experiments
        | doc "A list of `Experiment`, at least one; or a record of such lists, joined in key order."
        | (
          let rec Listed = std.contract.custom (fun label value =>
            std.contract.check (if std.is_array value then Array Listed else Experiment) label value
          )
          in
          std.contract.custom (fun label value =>
            std.contract.check (if std.is_record value then { _ | Maybe (Array Listed) } else Array Listed) label value
          )
        ),
      setup | Maybe (Array Step) | optional | doc "Steps run once, unmeasured, before the first experiment.",
      finish | Maybe (Array Step) | optional | doc "Steps run once, unmeasured, after the last experiment.",
      execution | Maybe Execution | optional | doc "Cycles, order, gaps and limits.",
      measurement | Maybe Measurement | optional | doc "Which meters are read, and how.",
    },

  Execution
    | doc "How often and in what order experiments run, and what ends them."
    = {
      cycles | Whole 1 | optional | doc "Times each experiment runs. Default 1.",
      order
        | Choice ["interleave", "sequential", "reverse", "shuffle", "latin_square"]
        | optional
        | doc "'interleave (ABCABC, the default), 'sequential (AABBCC), 'reverse (ABCCBA), 'shuffle or 'latin_square.",
      seed | Whole 0 | optional | doc "Fixes the shuffle. Default: made from the study's name.",
      config_gap_seconds | Amount | optional | doc "Wait between any two experiment runs, and after setup. Default 0.",
      cycle_gap_seconds | Amount | optional | doc "Further wait between two rounds. Default 0.",
      timeout_seconds | Positive | optional | doc "Ends an attempt that runs this long. Default: never.",
      stall_seconds | Positive | optional | doc "Ends an attempt that shows no progress for this long. Default: never.",
      retries | Whole 0 | optional | doc "Further attempts after a failure. Default 0.",
      grace_seconds | Amount | optional | doc "Time between SIGTERM and SIGKILL. Default 2.",
      cleanup_timeout_seconds | Positive | optional | doc "Time allowed to each `cleanup`. Default 30.",
      max_consecutive_failures | Whole 1 | optional | doc "Ends the run after this many failures in a row. Default 10.",
      max_seconds | Positive | optional | doc "Ends the run after this long, leaving the rest pending. Default: never.",
      on_failure
        | Choice ["continue", "skip_experiment", "stop"]
        | optional
        | doc "'continue (the default), 'skip_experiment (drop its later cycles) or 'stop.",
      cool_down | Maybe CoolDown | optional | doc "Makes gaps last until the devices have cooled; `{}` for the defaults.",
      until | Maybe Until | optional | doc "Repeats experiments beyond `cycles` until they are precise enough.",
    },

  CoolDown
    | doc "After its fixed seconds, a gap goes on until the devices are near their idle temperature."
    = {
      within_celsius | Amount | optional | doc "How near is near enough. Default 2.",
      max_seconds | Amount | optional | doc "The longest wait. Default 300.",
    },

  Until
    | doc "When an experiment has been repeated enough."
    = {
      metric | Text | doc "The metric to watch, such as \"joules_per_output_token\".",
      precision | Positive | optional | doc "Half the 95% interval, as a share of the mean. Default 0.02.",
      max_cycles | Whole 1 | doc "The most runs that any experiment gets.",
    },

  Measurement
    | doc "Meters are found by themselves; this narrows or adds to them."
    = {
      energy | Texts | optional | doc "What `energy_joules` sums: any of \"gpu\", \"cpu\", \"dram\" and \"meter.NAME\".",
      gpus | Words | optional | doc "Indices or UUIDs of the GPUs to charge. Default: those the experiment can see.",
      baseline_seconds | Amount | optional | doc "Idle time measured before the first experiment; 0 for none. Default 30.",
      interval_seconds | Positive | optional | doc "Time between samples. Default 0.1.",
      require_energy | Flag | optional | doc "Refuse to run without a meter. Default false.",
      meters | Maybe (Array Meter) | optional | doc "Outside meters, such as a wall plug.",
    },

  Meter
    | doc "An outside meter."
    = {
      name | Text | doc "Its metric is `meter.NAME.joules`.",
      command | Words | doc "Prints one reading in watts per line.",
    },

  Step
    | doc "An unmeasured command of `setup` or `finish`."
    = {
      name | Text | doc "What `needs` calls it.",
      command | Words | doc "A program and its arguments. No shell reads them.",
      env | Env | optional | doc "Variables to set. They are recorded in the run, so put no secret here.",
      cwd | Text | optional | doc "The working folder. Default: the study's.",
      needs | Texts | optional | doc "Steps that must have completed first.",
      timeout_seconds | Positive | optional | doc "Replaces `execution.timeout_seconds`.",
      stall_seconds | Positive | optional | doc "Replaces `execution.stall_seconds`.",
      retries | Whole 0 | optional | doc "Replaces `execution.retries`.",
      grace_seconds | Amount | optional | doc "Replaces `execution.grace_seconds`.",
    },

  Experiment
    | doc "One configuration to measure: a `command`, or an `engine` with a `workload`."
    = {
      name | Text | optional | doc "Default: made from `params`, else from the command.",
      params | Data | optional | doc "The columns of the results: strings, numbers, booleans and nulls.",
      command | Words | optional | doc "A program and its arguments. No shell reads them.",
      engine | Maybe Engine | optional | doc "The inference server to start, or to reach.",
      workload | Maybe Workload | optional | doc "The requests to send to the engine.",
      env | Env | optional | doc "Variables to set. They are recorded in the run, so put no secret here.",
      cwd | Text | optional | doc "The working folder. Default: the study's.",
      needs | Texts | optional | doc "Setup steps without which it is skipped.",
      prepare | Words | optional | doc "An unmeasured command before each attempt.",
      score | Words | optional | doc "An unmeasured command after each good attempt, which may add metrics.",
      cleanup | Words | optional | doc "An unmeasured command after each attempt, however it ended.",
      inputs | Texts | optional | doc "Files whose content must not change during the run.",
      gpu | Maybe Gpu | optional | doc "Power limit and clocks, set for each attempt and then put back.",
      timeout_seconds | Positive | optional | doc "Replaces `execution.timeout_seconds`.",
      stall_seconds | Positive | optional | doc "Replaces `execution.stall_seconds`.",
      retries | Whole 0 | optional | doc "Replaces `execution.retries`.",
      grace_seconds | Amount | optional | doc "Replaces `execution.grace_seconds`.",
    },

  Gpu
    | doc "Settings of the experiment's GPUs. They need privilege."
    = {
      power_limit_watts | Positive | optional | doc "The power cap.",
      clock_mhz | Whole 1 | optional | doc "Locks the graphics clock.",
      memory_clock_mhz | Whole 1 | optional | doc "Locks the memory clock.",
    },

  Engine
    | doc "An inference server."
    = {
      kind
        | Choice ["llama_cpp", "vllm", "sglang", "tensorrt_llm", "ollama", "transformers", "openai"]
        | doc "'llama_cpp, 'vllm, 'sglang, 'tensorrt_llm, 'ollama, 'transformers, or 'openai for any compatible server.",
      model | Text | optional | doc "A name or a path. Only 'openai has a default: the first that the server lists.",
      args | Words | optional | doc "Added to the engine's command.",
      ready_timeout_seconds | Positive | optional | doc "How long the engine may take to start. Default 900; 10 for a `url`.",
      launcher | Words | optional | doc "Put before the engine's command; {port}, {gpus} and {attempt} are filled in.",
      command | Words | optional | doc "For 'openai: starts the server on {port}.",
      ready_path | Text | optional | doc "For 'openai: answers 200 once it is ready. Default \"/v1/models\".",
      url | Text | optional | doc "For 'openai: a server that is already running.",
      api_key_env | Text | optional | doc "The name of the variable that holds the server's key.",
      prefix_cache | Flag | optional | doc "Leave the engine's prefix cache on. Default false.",
    },

  Workload
    | doc "The requests that an engine is measured on."
    = {
      prompts | Text | optional | doc "A file of prompts. Default: a built-in set.",
      input_tokens | Whole 1 | optional | doc "Instead of `prompts`: synthetic text of about this length.",
      requests | Whole 1 | optional | doc "How many to send. Default: each prompt once, or the whole trace.",
      duration_seconds | Positive | optional | doc "Instead of `requests`: how long to go on sending.",
      concurrency | Whole 1 | optional | doc "Closed loop: requests in flight at once. Default 1.",
      rate | Positive | optional | doc "Open loop: Poisson arrivals per second.",
      trace | Text | optional | doc "Open loop: a file of arrival times and lengths to replay.",
      max_tokens | Whole 1 | optional | doc "The length of each answer, or its limit. Default 128; 1024 if 'natural.",
      output_length
        | Choice ["fixed", "natural"]
        | optional
        | doc "'fixed (the default: exactly `max_tokens`) or 'natural (the model may stop sooner).",
      warmup | Whole 0 | optional | doc "Requests before the window. Default 3, or one per stream if that is more.",
      warmup_seconds | Amount | optional | doc "Instead of `warmup`: how long to warm up.",
      window
        | Choice ["whole", "steady"]
        | optional
        | doc "'whole (the default) or 'steady (without ramp-up and drain).",
      api | Choice ["chat", "completions"] | optional | doc "'chat (the default) or 'completions.",
      temperature | Amount | optional | doc "Sampling temperature. Default 0.",
      seed | Whole 0 | optional | doc "Fixes arrivals, synthetic text and sampling. Default 0.",
      extra_body | Data | optional | doc "Further fields for each request; null removes one.",
      save_responses | Flag | optional | doc "Keep the answers in the attempt's folder, for `score`. Default false.",
      slo | Maybe Slo | optional | doc "Adds `goodput_per_second`: the requests that met these limits.",
      request_timeout_seconds | Positive | optional | doc "A request that takes longer has failed. Default 600.",
    },

  Slo
    | doc "Limits that a good request stays within."
    = {
      ttft_seconds | Positive | optional | doc "Time to the first token.",
      tpot_seconds | Positive | optional | doc "Time per output token after the first.",
    },
}
