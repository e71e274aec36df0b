//! Warnings of a study, before anything runs.

codes! {
    "Of a study, before anything runs";
    NO_GAPS = "no_gaps", Note,
        "The study has neither gaps nor a `cool_down`, so each run starts on hardware that the last one heated",
        "Set `config_gap_seconds`, `cool_down` or, for engines, `heat_up`";
    UNBALANCED_LATIN_SQUARE = "unbalanced_latin_square", Note,
        "Under `latin_square`, `cycles` is no multiple of the number of experiments N, or of 2N for odd N",
        "Use the multiple that the message gives";
    MANY_ENGINE_STARTS = "many_engine_starts", Note,
        "[Keeping the engine](engines.md#keeping-an-engine) would save eight starts or more",
        "Set `keep_engine = 'cycle`";
    ENGINE_RESTARTS = "engine_restarts", Note,
        "An engine starts for every run in spite of `keep_engine`",
        "The message says why";
    PROGRAM_NOT_FOUND = "program_not_found", Note,
        "A program is not on `PATH`, or its path is no executable file",
        "Install it, or correct the path";
    SECRET_IN_ENV = "secret_in_env", Note,
        "`env` seems to hold a secret, which the run's folder records",
        "Export it in your shell: inherited variables are never recorded";
    SECRET_IN_COMMAND = "secret_in_command", Note,
        "A command or another field seems to hold a secret, which the run's folder records",
        "Export it in your shell: inherited variables are never recorded";
    UNKNOWN_UNTIL_METRIC = "unknown_until_metric", Note,
        "A name in `until`, or in the `question`, is one letter from a metric that llem measures",
        "Correct it";
    UNKNOWN_METRIC = "unknown_metric", Note,
        "A name in `until`, or in the `question`, is one letter from a metric that llem measures",
        "Correct it";
    JOINED_FLAG = "joined_flag", Note,
        "A flag and its value are one word, as in `[\"--dtype float16\"]`",
        "Write `[\"--dtype\", \"float16\"]`";
    IDLE_PARAM = "idle_param", Note,
        "A swept param changes nothing that runs, and no command or script mentions `LLEM_PARAMS`",
        "Use it in the command, the engine or the workload";
    LOOKALIKE_PARAMS = "lookalike_params", Note,
        "A param is both `1` and `\"1\"`, which count as two values",
        "Write both alike";
}
