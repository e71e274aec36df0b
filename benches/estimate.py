"""How near `llem fit` and `llem estimate` come to the truth.

costs      token costs on the lifelike engine, from runs in simulated time
traces     `init --trace`, `exec` and `estimate` on the lifelike engine, for Azure's traces
splitwise  real times at a batch of 1, from Mutinifni/splitwise-sim
llama-cpp  real llama.cpp, whose `llama-server` must be on PATH, against its own timings and a replay
week       ten million requests
"""

import argparse
import csv
import gzip
import json
import math
import os
import random
import statistics
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import common
import made_up_run

Json = dict[str, Any]
Row = tuple[float, int, int]

FORMAT = 3
SLO = {"ttft_seconds": 2, "tpot_seconds": 0.2}
# The engine's own figures.
START_SECONDS, LUCK, IDLE_WATTS, COLD, CELSIUS_PER_WATT, LEAK, HEAT_SECONDS = (
    90,
    0.015,
    60,
    35,
    0.15,
    0.004,
    30,
)


def output(command: list[Any], cwd: Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def ask(llem: str, folder: Path, *words: object) -> Json:
    answer: Json = json.loads(output([llem, *words, "--format", "json"], folder))
    return answer


def read_azure(path: Path) -> list[Row]:
    with gzip.open(path, "rt") as file:
        rows = list(csv.reader(file))[1:]
    times = [datetime.fromisoformat(row[0][:26]).timestamp() for row in rows]
    return [(time - times[0], int(row[1]), int(row[2])) for time, row in zip(times, rows, strict=True)]


def without_model(params: Json) -> Json:
    return {key: value for key, value in params.items() if key != "model"}


@dataclass(frozen=True)
class Engine:
    tools: Path
    settings: Json

    def truth(self, **load: object) -> Json:
        words = [f"{key}={value}" for key, value in (self.settings | SLO | load).items()]
        figures: Json = json.loads(output([self.tools / "mock_engine", "truth", *words], self.tools))
        return figures

    def replay(self, folder: Path, rows: list[Row], timeline: list[Json]) -> tuple[float, float]:
        """The true kWh and attainment of a fleet, whose replicas take the requests in turn."""
        lines = []
        for turn, (seconds, inputs, outputs) in enumerate(rows):
            replicas = timeline[min(int(seconds // 300), len(timeline) - 1)]["replicas"]
            lines.append(f"{seconds},{inputs},{outputs},{turn % replicas}\n")
        (folder / "fleet.csv").write_text("".join(lines))
        peak = max(period["replicas"] for period in timeline)
        truth = self.truth(trace=folder / "fleet.csv", replicas=peak)
        off = sum((peak - period["replicas"]) * period["seconds"] for period in timeline)
        return (truth["energy_joules"] - IDLE_WATTS * off) / 3.6e6, truth["slo_attainment"]

    def execute(self, llem: str, folder: Path) -> None:
        settings = self.settings | {"start": START_SECONDS}
        env = os.environ | {
            "PATH": f"{self.tools}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": str(self.tools),
            "SIMGPU_STATE": str(folder / "gpus"),
            "LLEM_LOCK_DIR": str(folder),
            "MOCK_LIFELIKE": " ".join(f"{key}={value}" for key, value in settings.items()),
        }
        output(["simgpu", "init", 1], folder, env)
        output([llem, "exec", "--out", "run"], folder, env)

    def simulate(self, llem: str, folder: Path, seed: int) -> None:
        """Writes the run that `execute` would, from the truth of each load, with heat and luck."""
        plan = json.loads(output([llem, "plan", "--json"], folder))
        loads = [
            node["params"] for node in plan["nodes"] if node["kind"] == "experiment" and node["cycle"] == 1
        ]
        engine, steady = (
            {"kind": "vllm", "model": "m"},
            {"window": "steady", "duration_seconds": 8, "seed_per_cycle": False, "slo": SLO},
        )
        experiments = [
            {"name": f"load {at}", "params": load, "engine": engine, "workload": without_model(load) | steady}
            for at, load in enumerate(loads)
        ]
        # A stored study leaves out what is the default.
        for experiment in experiments:
            if experiment["workload"]["concurrency"] == 1:
                del experiment["workload"]["concurrency"]
        execution = {"cycles": max(node.get("cycle", 0) for node in plan["nodes"]), "keep_engine": "cycle"}
        study = {"name": "simulated", "experiments": experiments, "execution": execution}
        plan = json.loads(output([llem, "plan", common.write_study(folder, study), "--json"], folder))
        chance, entries = random.Random(seed), made_up_run.opening(0, 1)
        entries[0]["opened"]["format"] = FORMAT
        nodes = [node for node in plan["nodes"] if node["kind"] == "experiment"]
        chance.shuffle(nodes)
        cycle, celsius, start_luck = 0, float(COLD), (0.0, 0.0)

        def luck() -> tuple[float, float]:
            return chance.gauss(0, LUCK / 3), chance.gauss(0, LUCK * 8**0.5 / 3)

        for turn, node in enumerate(sorted(nodes, key=lambda node: node["cycle"])):
            if node["cycle"] != cycle:
                cycle, celsius, start_luck = node["cycle"], float(COLD), luck()
            load = without_model(node["params"])
            cold = self.truth(**load, heat=0)
            slower, hungrier = (math.exp(a + b) for a, b in zip(start_luck, luck(), strict=True))
            latency = cold["latency_mean_seconds"] * slower
            seconds, began, watts, readings = max(9, round(latency)), celsius, [], []
            for _ in range(round(latency) + 1 + seconds):
                watts.append(cold["mean_watts"] * hungrier * (1 + LEAK * (celsius - COLD)))
                celsius += (COLD + CELSIUS_PER_WATT * (watts[-1] - IDLE_WATTS) - celsius) / HEAT_SECONDS
                readings.append(round(celsius))
            requests = seconds * cold["requests_per_second"] / slower
            started, ended = made_up_run.records(
                node | {"params": {"batch": 0, "watts": 0}}, 0, turn, chance, False
            )
            ended["ended"]["outcome"]["engine_start"] = str(cycle)
            ended["ended"]["outcome"]["metrics"] = {
                "window_seconds": seconds,
                "energy_joules": sum(watts[-seconds:]),
                "mean_watts": statistics.mean(watts[-seconds:]),
                "idle_watts": IDLE_WATTS,
                "charged_gpus": 1,
                "start_celsius": round(began),
                "answered_requests": requests,
                "input_tokens": requests * load["input_tokens"],
                "output_tokens": requests * load["max_tokens"],
                "ttft_mean_seconds": cold["ttft_mean_seconds"] * slower,
                "tpot_mean_seconds": cold["tpot_mean_seconds"] * slower,
            }
            entries += [started, ended]
            files = folder / "run/nodes" / node["id"]
            files.mkdir(parents=True)
            (files / "series.csv").write_text(f"seconds,celsius\n0,{statistics.mean(readings[-seconds:])}\n")
            request = f"0,{latency},{load['input_tokens']},{load['max_tokens']}\n"
            (files / "requests.csv").write_text(
                "sent_seconds,latency_seconds,input_tokens,output_tokens\n" + request
            )
        origin = {"created_at": made_up_run.START.isoformat(), "study_file": "", "root": "", "overrides": {}}
        definition = {"format": FORMAT, "origin": origin | {"no_gaps": False}, "study": study}
        (folder / "run/run.json").write_text(json.dumps(definition))
        (folder / "run/journal").mkdir()
        made_up_run.write_journal(folder / "run/journal/000001-main.log", entries)


def measured(args: argparse.Namespace, trace: Path, engine: Engine, is_real_time: bool) -> Path:
    """A folder with the run of the study that `init --trace` writes. One that is already there is kept."""
    name = "-".join([trace.name, *(f"{key}{value}" for key, value in engine.settings.items())])
    folder: Path = args.out / (name + ("-real-time" if is_real_time else ""))
    if not folder.exists():
        folder.mkdir()
        output([args.llem, "init", "--engine", "vllm", "--trace", trace], folder)
        if is_real_time:
            engine.execute(args.llem, folder)
        else:
            engine.simulate(args.llem, folder, engine.settings["seed"])
    return folder


def costs(args: argparse.Namespace) -> None:
    misses: dict[tuple[str, str], list[tuple[float, bool]]] = defaultdict(list)
    for seed in range(args.seeds):
        engine = Engine(args.out, {"seed": seed})
        folder = measured(args, args.data[0], engine, args.real_time)
        experiments = ask(args.llem, folder, "report", "run")["experiments"]
        for model in ask(args.llem, folder, "fit", "run")["models"]:
            streams = model["params"]["concurrency"]
            own = [each for each in experiments if each["params"]["concurrency"] == streams]
            truths = [engine.truth(costs=1, **without_model(each["params"])) for each in own]
            for kind in ["input", "output"]:
                tokens = [each["metrics"][f"{kind}_tokens"]["mean"] for each in own]
                true = statistics.fmean([truth[f"per_{kind}_token_joules"] for truth in truths], tokens)
                cost = model[f"per_{kind}_token"]
                low, high = cost["ci95"]
                misses[kind, streams].append((abs(cost["value"] / true - 1), low <= true <= high))
    rows = [
        [*key, f"{statistics.median(miss for miss, _ in each):.1%}"]
        + [
            f"{statistics.mean(shares):.0%}"
            for shares in ([miss <= 0.03 for miss, _ in each], [it for _, it in each])
        ]
        for key, each in sorted(misses.items())
    ]
    common.print_table(["Token (simulated)", "Streams", "Median error", "Within 3%", "Interval covers"], rows)


def traces(args: argparse.Namespace) -> None:
    def trial(trace: Path, law: int, seed: int) -> list[object]:
        engine = Engine(args.out, {"size": args.size, "law": law, "seed": seed})
        folder, rows = measured(args, trace, engine, args.real_time), read_azure(trace)
        setting = ask(args.llem, folder, "estimate", "run", "--trace", trace)["settings"][0]
        peak = setting["peak_replicas"]
        if peak is None:
            return [trace.name, law, *setting["reasons"]]
        fixed = ask(args.llem, folder, "estimate", "run", "--trace", trace, "--replicas", peak)["settings"][0]
        following, at_peak = (engine.replay(folder, rows, each["timeline"]) for each in (setting, fixed))
        fewer = math.floor(0.85 * peak)
        too_few = engine.replay(folder, rows, [{"replicas": fewer, "seconds": 0}])[1] if fewer else 0
        manifest = folder / "run/manifest.json"
        minutes = (
            (manifest.stat().st_mtime - (folder / "study.ncl").stat().st_mtime) / 60 if args.real_time else 0
        )
        errors = [
            f"{each['kwh'] / true - 1:+.1%}" for each, (true, _) in [(setting, following), (fixed, at_peak)]
        ]
        met = [f"{share:.1%}" for share in (following[1], at_peak[1], too_few)]
        return [trace.name, law, f"{minutes:.1f}" if minutes else "–", *errors, peak, *met]

    cases = [(trace, law, seed) for trace in args.data for law in (1, 2) for seed in range(args.seeds)]
    with ThreadPoolExecutor(4 if args.real_time else 1) as pool:
        rows = list(pool.map(lambda case: trial(*case), cases))
    header = ["Trace (simulated device)", "Law", "Minutes", "kWh, following", "kWh, fixed", "Replicas"]
    common.print_table([*header, "SLO met, following", "SLO met, fixed", "With 15% fewer"], rows)


def splitwise(args: argparse.Namespace) -> None:
    times = defaultdict(list)
    with args.data[0].open() as file:
        for row in csv.DictReader(file):
            if row["batch"] == "1":
                setting = "{model} on {gpus} {hardware}".format(**row)
                times[setting, int(row["input_tokens"]), int(row["output_tokens"])].append(
                    float(row["seconds"])
                )
    experiments = []
    for (setting, inputs, outputs), seconds in times.items():
        lengths = {"input_tokens": inputs, "output_tokens": outputs}
        metrics = json.dumps(lengths | {"seconds": statistics.mean(seconds)})
        command = ["sh", "-c", 'echo "$0" >"$LLEM_METRICS"', metrics]
        experiments.append({"params": {"setting": setting} | lengths, "command": command})
    with tempfile.TemporaryDirectory() as name:
        study = {"name": "splitwise", "experiments": experiments, "measurement": {"baseline_seconds": 0}}
        output([args.llem, "exec", common.write_study(Path(name), study), "--out", "run"], Path(name))
        models = ask(args.llem, Path(name), "fit", "run", "--metric", "seconds")["models"]
    errors = {model["params"]["setting"]: model["held_out_error"] for model in models}
    errors["median"] = statistics.median(errors.values())
    common.print_table(
        ["Setting", "Median held-out error"], [[key, f"{it:.1%}"] for key, it in errors.items()]
    )


def llama_cpp(args: argparse.Namespace) -> None:
    common.require("llama-server")
    chance, folder, seconds = random.Random(1), args.out, 0.0
    with (folder / "trace.csv").open("w") as file:
        file.write("timestamp_seconds,input_tokens,output_tokens\n")
        while (seconds := seconds + chance.expovariate(0.2)) < 600:
            file.write(f"{seconds:.3f},{chance.randint(30, 220)},{chance.randint(10, 50)}\n")
    output([args.llem, "init", "--engine", "llama_cpp", "--trace", "trace.csv"], folder)
    study = folder / "study.ncl"
    text = study.read_text().replace("model.gguf", str(args.data[0]))
    study.write_text(text.replace("model = p.model", 'model = p.model, args = ["--threads", 1]'))
    output([args.llem, "exec", "--out", "run"], folder)
    models = ask(args.llem, folder, "fit", "run", "--metric", "window_seconds")["models"]
    alone = next(model for model in models if model["params"]["concurrency"] == 1)
    request, per_input, per_output = (
        alone[name]["value"] for name in ["per_request", "per_input_token", "per_output_token"]
    )
    requests = [
        row
        for node in json.loads((folder / "run/manifest.json").read_text())["nodes"].values()
        if node["kind"] == "experiment" and node["params"]["concurrency"] == 1
        for row in csv.DictReader((folder / "run" / node["dir"] / "requests.csv").read_text().splitlines())
        if row["server_decode_seconds"]
    ]
    inputs, outputs, prefill, decode = (
        statistics.mean(float(row[column]) for row in requests)
        for column in ["input_tokens", "output_tokens", "server_prefill_seconds", "server_decode_seconds"]
    )
    # The server's prefill is all that it does up to the first token.
    pairs = [
        ("a request's prefill, s", request + inputs * per_input + per_output, prefill),
        ("a request's decode, s", (outputs - 1) * per_output, decode),
    ]
    fields = {"trace_start_seconds": 200, "trace_scale": 1, "duration_seconds": 120}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in fields.items()]
    estimate = ask(args.llem, folder, "estimate", "run", "--trace=trace.csv", "--replicas=1", *flags)[
        "settings"
    ][0]
    if estimate["latency_mean_seconds"] is None:
        raise SystemExit(f"{estimate['reasons'][0]} This part needs a core to itself.")
    engine = {"kind": "llama_cpp", "model": str(args.data[0]), "args": ["--threads", 1]}
    replay = {
        "name": "replay",
        "experiments": [
            {"engine": engine, "workload": {"trace": "trace.csv", "api": "completions"} | fields}
        ],
    }
    output([args.llem, "exec", common.write_study(folder, replay), "--out", "replay"], folder)
    nodes = json.loads((folder / "replay/manifest.json").read_text())["nodes"].values()
    metrics = next(node["metrics"] for node in nodes if node["kind"] == "experiment")
    pairs.append(
        ("a slice's mean latency, s", estimate["latency_mean_seconds"], metrics["latency_mean_seconds"])
    )
    rows = [[name, f"{ours:.4g}", f"{true:.4g}", f"{ours / true - 1:+.1%}"] for name, ours, true in pairs]
    common.print_table(["llama.cpp", "Estimated", "Measured", "Error"], rows)


def week(args: argparse.Namespace) -> None:
    folder = measured(args, args.data[0], Engine(args.out, {"seed": 0}), is_real_time=False)
    rows, chance, seconds = read_azure(args.data[0]), random.Random(1), 0.0
    with (folder / "week.csv").open("w") as file:
        file.write("timestamp_seconds,input_tokens,output_tokens\n")
        for at in range(args.requests):
            seconds += chance.expovariate(20 + 12 * math.sin(seconds / 86_400 * math.tau))
            file.write(f"{seconds:.3f},{rows[at % len(rows)][1]},{rows[at % len(rows)][2]}\n")
    cost = common.measure([args.llem, "estimate", "run", "--trace", "week.csv"], folder)
    row = [args.requests, f"{seconds / 86_400:.1f}", f"{cost.cpu_seconds:.1f}", cost.max_rss_bytes >> 20]
    common.print_table(["Requests", "Days", "CPU seconds", "MiB"], [row])


def main() -> None:
    parts = {"costs": costs, "traces": traces, "splitwise": splitwise, "llama-cpp": llama_cpp, "week": week}
    parser = common.parser(__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "data", nargs="+", type=lambda path: Path(path).resolve(), help="traces, times or a model"
    )
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument(
        "--real-time", action="store_true", help="run the study on the engine, four at a time"
    )
    parser.add_argument("--size", type=float, default=2, help="of the engine's model for `traces`; 1 is 7B")
    parser.add_argument("--requests", type=int, default=10_000_000, help="of `week`")
    parser.add_argument("--out", type=Path, help="keep the runs in this folder, and use those that are there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        args.out = (args.out or Path(scratch)).resolve()
        args.out.mkdir(exist_ok=True)
        if args.part in {"costs", "traces", "week"} and not (args.out / "vllm").exists():
            subprocess.run([common.REPOSITORY / "tests/engines/mock_engine/build.sh", args.out], check=True)
        parts[args.part](args)


if __name__ == "__main__":
    main()
