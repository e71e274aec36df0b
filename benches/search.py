"""The search, through the real binary: how often it is right, and what it costs. Each part runs alone."""

import argparse
import csv
import itertools
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import clocked_engine
import common
from search_runs import NOISE, Outcome, Study, prepare, replay, run, searching, without_meters

BENCHES = Path(__file__).resolve().parent
TOLERANCE = 1.02


def share(verdicts: list[bool]) -> str:
    return f"{statistics.fmean(verdicts):.0%}"


@dataclass(frozen=True)
class Case:
    """A grid of measurements, with a limit on `delay`."""

    name: str
    params: list[dict[str, float | str]]
    costs: list[float]
    delays: list[float]
    limit: float

    def is_right(self, row: int | None) -> bool:
        best = min(cost for cost, delay in zip(self.costs, self.delays, strict=True) if delay <= self.limit)
        return (
            row is not None
            and self.costs[row] <= best * TOLERANCE
            and self.delays[row] <= self.limit * TOLERANCE
        )


def cell(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def cases(path: Path) -> list[Case]:
    """The limit lies a third, or two thirds, of the way from the fastest row to the cheapest."""
    with path.open(newline="") as file:
        rows = [{name: cell(text) for name, text in row.items()} for row in csv.DictReader(file)]
    costs, delays = ([float(row.pop(name)) for row in rows] for name in ("cost", "delay"))
    span = delays[costs.index(min(costs))] / min(delays)
    return [Case(f"{path.stem}, {n}/3", rows, costs, delays, min(delays) * span ** (n / 3)) for n in (1, 2)]


def on_grid(args: argparse.Namespace, case: Case, seed: int) -> list[float]:
    """Runs; whether llem was right, and settled; whether the winner's interval covers its true cost."""
    experiments = [replay(*row) for row in zip(case.params, case.costs, case.delays, strict=True)]
    outcome = run(args.llem, searching(experiments, "cost", case.limit), seed)
    winner, row, covers = outcome.winner, None, False
    if winner is not None:
        row = case.params.index(winner["params"])
        low, high = winner["metrics"]["cost"]["ci95"] or (math.nan, math.nan)
        covers = low <= case.costs[row] <= high
    return [outcome.search["runs"], case.is_right(row), outcome.search["settled"], covers]


def peers(python: Path, case: Case, runs: list[int]) -> list[list[bool]]:
    """For each seed, whether random search and TPE are right, given the runs that llem took."""
    grid = {"axes": [list(row.values()) for row in case.params], "costs": case.costs, "delays": case.delays}
    trials = [
        grid | {"limit": case.limit, "noise": NOISE, "seed": seed, "runs": n} for seed, n in enumerate(runs)
    ]
    command = [str(python), "-W", "ignore", str(BENCHES / "search_peers.py")]
    winners = json.loads(subprocess.check_output(command, input=json.dumps(trials).encode()))
    return [[case.is_right(row) for row in both] for both in winners]


def grids(args: argparse.Namespace) -> None:
    """CSV files of real measurements: the axes, then `cost` and `delay`."""
    every = [case for path in sorted(args.folder.glob("*.csv")) for case in cases(path)]
    if not every:
        sys.exit(f"{args.folder} holds no CSV file")
    python = common.venv("optuna", "optuna==4.5.0") / "python"

    def trials(case: Case) -> list[list[float]]:
        own = [on_grid(args, case, seed) for seed in range(args.seeds)]
        theirs = peers(python, case, [int(trial[0]) for trial in own])
        return [[*one, *other] for one, other in zip(own, theirs, strict=True)]

    def line(name: str, found: list[list[float]]) -> list[str]:
        runs, *shares = map(statistics.fmean, zip(*found, strict=True))
        return [name, f"{runs:.1f}", *(f"{each:.0%}" for each in shares)]

    with ThreadPoolExecutor(args.jobs) as pool:
        found = list(pool.map(trials, every))
    lines = [line(case.name, each) for case, each in zip(every, found, strict=True)]
    header = [
        "Grid, limit",
        "Runs",
        "Right",
        "Settled",
        "Interval covers",
        "Random, as many runs",
        "TPE, as many runs",
    ]
    common.print_table(header, [*lines, line("all", list(itertools.chain(*found)))])


def capacity(args: argparse.Namespace) -> None:
    """The highest of 200 rates whose delay is within a limit, for three shapes of the delay."""
    rates = [step / 2 for step in range(1, 201)]
    shapes = {
        "in proportion to the rate": lambda load: load,
        "a queue": lambda load: 0.2 / max(1 - 0.8 * load, 0.002),
        "mostly constant": lambda load: 0.6 + 0.4 * load**2,
    }

    def trial(shape: str, seed: int) -> tuple[int, bool]:
        edge = random.Random(f"edge {seed}").uniform(10, 95)
        experiments = [replay({"rate": rate}, 1, shapes[shape](rate / edge)) for rate in rates]
        outcome = run(args.llem, searching(experiments, "rate", 1), seed)
        best, winner = max(rate for rate in rates if rate <= edge), outcome.winner
        return outcome.search["runs"], winner is not None and abs(winner["params"]["rate"] / best - 1) <= 0.02

    lines = []
    for shape in shapes:
        with ThreadPoolExecutor(args.jobs) as pool:
            found = list(pool.map(trial, [shape] * args.seeds, range(args.seeds)))
        runs = [runs for runs, _ in found]
        right = share([is_right for _, is_right in found])
        lines.append(
            [shape, right, f"{statistics.fmean(runs):.1f}", share([n <= 16 for n in runs]), max(runs)]
        )
    common.print_table(["Delay", "Within 2%", "Mean runs", "In 16 runs", "Most runs"], lines)


def pauses_and_peak(llem: str, study: Study) -> tuple[list[float], int]:
    """The seconds from each run's end to the next one's start, and llem's own peak memory in kB."""
    with tempfile.TemporaryDirectory() as name:
        folder, peak = Path(name), 0
        prepare(folder, study, 0)
        command, env = [llem, "exec", "study.json", "--out", "run"], os.environ | without_meters(folder)
        with subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as child:
            while child.poll() is None:
                lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
                peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
                time.sleep(0.02)
        if child.returncode != 0:
            sys.exit(f"llem exited with {child.returncode}")
        nodes = json.loads((folder / "run/manifest.json").read_text())["nodes"].values()
    ran = [node for node in nodes if node["kind"] == "experiment" and node["status"] == "completed"]
    spans = sorted([datetime.fromisoformat(node[end]) for end in ("started_at", "ended_at")] for node in ran)
    return [(after[0] - before[1]).total_seconds() for before, after in itertools.pairwise(spans)], peak


def choosing(args: argparse.Namespace) -> None:
    """The pause between two runs, which holds the choice of the second."""
    lines = []
    for sizes in [(20, 10, 10), (50, 20, 10, 10)]:
        experiments = []
        for point in itertools.product(*map(range, sizes)):
            places = [level / size for level, size in zip(point, sizes, strict=True)]
            cost = math.exp(sum((place - 0.7) ** 2 + 0.03 * math.sin(9 * place) for place in places))
            experiments.append(
                replay(dict(zip("abcd", point, strict=False)), round(cost, 5), round(1 + sum(places), 5))
            )
        pauses, peak = pauses_and_peak(args.llem, searching(experiments, "cost", 1 + 0.55 * len(sizes)))
        times = [f"{1000 * seconds:.0f} ms" for seconds in (statistics.median(pauses), max(pauses))]
        lines.append([f"{len(experiments):,}", len(pauses) + 1, *times, f"{peak / 1024:.0f} MB"])
    common.print_table(["Candidates", "Runs", "Median pause", "Longest pause", "Peak memory"], lines)


def simulated_gpu(folder: Path) -> dict[str, str]:
    subprocess.run([common.REPOSITORY / "tests/energy/driver/build.sh", folder], check=True)
    env = without_meters(folder) | {
        "LD_LIBRARY_PATH": str(folder),
        "PATH": f"{folder}:{os.environ['PATH']}",
        "SIMGPU_STATE": str(folder / "gpus"),
        "CUDA_VISIBLE_DEVICES": "0",
        "LLEM_LOCK_DIR": str(folder),
    }
    common.measure([folder / "simgpu", "init", "1"], folder, env)
    return env


def device_time(args: argparse.Namespace) -> None:
    """30 clocks × 4 concurrencies on a simulated GPU, against three cycles with a start for each run."""
    points, limit = list(itertools.product(range(540, 1411, 30), [4, 8, 16, 32])), 0.0145
    command = [sys.executable, str(BENCHES / "clocked_engine.py"), "{port}", str(3 * args.seconds)]

    def study(chosen: list[tuple[int, int]], execution: dict[str, object]) -> Study:
        load = {"duration_seconds": args.seconds, "max_tokens": 16, "warmup": 0, "window": "steady"}
        experiments = [
            {
                "params": {"clock": clock, "streams": streams},
                "engine": {"kind": "openai", "command": command},
                "gpu": {"clock_mhz": clock},
                "workload": load | {"concurrency": streams},
            }
            for clock, streams in chosen
        ]
        question = {"metric": "joules_per_output_token", "where": [f"tpot_mean_seconds<={limit}"]}
        return {"experiments": experiments, "question": question, "execution": execution}

    def joules(clock: int, streams: int) -> float:
        return clocked_engine.watts(clock, streams) * clocked_engine.step_seconds(clock, streams) / streams

    best = min(
        (point for point in points if clocked_engine.step_seconds(*point) <= limit), key=lambda p: joules(*p)
    )

    def describe(outcome: Outcome) -> list[str]:
        point = tuple(outcome.winner["params"].values()) if outcome.winner else None
        if point is None:
            return ["none", ""]
        step = clocked_engine.step_seconds(*point) / limit
        return [str(point), f"{joules(*point) / joules(*best) - 1:+.1%}, at {step:.1%} of the limit"]

    with tempfile.TemporaryDirectory() as name:
        env = simulated_gpu(Path(name))
        sample = points if args.whole else points[::17]
        sweep = run(args.llem, study(sample, {"cycles": 3 if args.whole else 1}), env=env)
        total = sweep.seconds if args.whole else sweep.seconds * 3 * len(points) / len(sample)
        label = "sweep" if args.whole else f"sweep, scaled up from {len(sample)} runs"
        lines = [
            [label, 3 * len(points), f"{total:.0f} s", "1", *(describe(sweep) if args.whole else ["", ""])]
        ]
        for _ in range(args.seeds):
            found = run(args.llem, study(points, {"keep_engine": "cycle", "search": {}}), env=env)
            lines.append(
                [
                    "search",
                    found.search["runs"],
                    f"{found.seconds:.0f} s",
                    f"1/{total / found.seconds:.1f}",
                    *describe(found),
                ]
            )
    print(f"Simulated device. By the mock's formulas, the best (clock, streams) is {best}.\n")
    common.print_table(
        ["Study", "Runs", "Device time", "Share", "Winner", "Its true energy against the best"], lines
    )


def llama_cpp(args: argparse.Namespace) -> None:
    """Quantisation × threads × concurrency on real llama.cpp, whose `llama-server` must be on PATH."""
    experiments = [
        {
            "params": {"model": model.stem, "threads": threads, "streams": streams},
            "engine": {
                "kind": "llama_cpp",
                "model": str(model.resolve()),
                "args": ["--threads", str(threads), "--parallel", "8"],
            },
            "workload": {
                "concurrency": streams,
                "requests": streams,
                "input_tokens": 8,
                "max_tokens": 32,
                "warmup": 1,
            },
        }
        for model, threads, streams in itertools.product(args.models, args.threads, args.streams)
    ]
    metric, limited = "output_tokens_per_second", "tpot_mean_seconds"
    question = {"metric": metric, "where": [f"{limited}<={args.tpot}"]}
    executions: list[dict[str, object]] = [{"cycles": 3}, {"search": {}}]
    sweep, found = (
        run(
            args.llem,
            {"experiments": experiments, "question": question, "execution": {"keep_engine": "cycle"} | each},
        )
        for each in executions
    )

    def line(name: str, outcome: Outcome, runs: object) -> list[object]:
        params = outcome.winner["params"] if outcome.winner else None
        swept = [each["metrics"] for each in sweep.report["experiments"] if each["params"] == params]
        means = [
            f"{each[metric]['mean']:.0f} ± {each[metric]['stddev']:.0f}, {each[limited]['mean'] * 1000:.1f} ms"
            for each in swept
        ]
        return [name, runs, f"{outcome.seconds:.0f} s", params, "".join(means)]

    runs = f"{found.search['runs']}, {'settled' if found.search['settled'] else 'not settled'}"
    header = ["Study", "Runs", "Time", "Winner", "Its tokens/s ± deviation, and TPOT, in the sweep"]
    common.print_table(header, [line("sweep", sweep, 3 * len(experiments)), line("search", found, runs)])


def main() -> None:
    parser = common.parser(__doc__)
    commands = parser.add_subparsers(required=True)
    parts = {}
    for part in (grids, capacity, choosing, device_time, llama_cpp):
        parts[part] = commands.add_parser(part.__name__.replace("_", "-"), help=part.__doc__)
        parts[part].set_defaults(part=part)
    for part in (grids, capacity):
        parts[part].add_argument("--seeds", type=int, default=30)
        parts[part].add_argument("--jobs", type=int, default=os.cpu_count())
    parts[grids].add_argument("folder", type=Path)
    parts[device_time].add_argument("--seeds", type=int, default=1, help="how many searches to run")
    parts[device_time].add_argument("--seconds", type=float, default=1, help="the length of a run")
    parts[device_time].add_argument("--whole", action="store_true", help="run all of the sweep: half an hour")
    parts[llama_cpp].add_argument("models", type=Path, nargs="+", help="a GGUF file for each quantisation")
    parts[llama_cpp].add_argument("--tpot", type=float, default=0.03, help="the limit, in seconds per token")
    parts[llama_cpp].add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parts[llama_cpp].add_argument("--streams", type=int, nargs="+", default=[1, 2, 3, 4, 6, 8])
    args = parser.parse_args()
    args.part(args)


if __name__ == "__main__":
    main()
