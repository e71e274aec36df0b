"""The time, memory and size of reports on made-up runs, beside pandas summarising the same results."""

import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import common
import made_up_run

# Less than llem does: no comparisons, effects or checks, and it starts from the finished manifest.
PEER = """
import json, pandas
from scipy import stats
nodes = json.load(open("manifest.json"))["nodes"].values()
runs = pandas.DataFrame([{"name": node["name"], **node["metrics"]} for node in nodes])
table = runs.groupby("name").joules_per_output_token.agg(["count", "mean", "std", "median", "sem"])
table["half"] = table["sem"] * stats.t.ppf(0.975, table["count"] - 1)
print(table.sort_values("mean").to_string())
"""
FORMULAS = [
    "tokens_per_joule=output_tokens/energy_joules",
    "kwh=energy_joules/3.6e6",
    "tail=latency_p95_seconds/latency_p50_seconds",
    "per_stream=output_tokens_per_second/batch",
    "merit=sqrt(tokens_per_joule*per_stream)/max(tail,1)",
]
# Experiments, cycles, lanes, whether runs have time series, and each format's target.
SIZES = [
    (2_000, 5, 1, True, {"table": "1 s, 300 MB", "html": "5 s, 300 MB, 10 MB", "csv": "", "json": ""}),
    (10_000, 1, 1, False, {"table": "1 s, 300 MB", "html": "5 s, 300 MB, 10 MB"}),
    (10_000, 10, 256, False, {"table": "5 s, 500 MB", "html": "", "csv --runs": ""}),
]


def row(runs: str, what: str, command: list[str], folder: Path, peer: common.Cost) -> list[str]:
    cost = min((common.measure(command, folder) for _ in range(3)), key=lambda cost: cost.seconds)
    megabytes = [f"{size / 1e6:.1f}" for size in [cost.max_rss_bytes, (folder / "output.log").stat().st_size]]
    return [runs, what, f"{cost.seconds:.2f}", f"{cost.seconds / peer.seconds:.2f}", *megabytes]


def write_run(llem: str, folder: Path, experiments: int, cycles: int, **options: Any) -> None:
    """In a child, since a command's peak memory starts at that of the process that spawns it."""
    with ProcessPoolExecutor(1) as child:
        child.submit(made_up_run.write, llem, folder / "run", experiments, cycles, **options).result()


def quickest(command: list[str], folder: Path) -> float:
    return min(common.measure(command, folder).seconds for _ in range(5))


def formulas(llem: str, earlier: str, experiments: int) -> None:
    """Five formulas, beside an earlier llem's report of the same runs without them."""
    rows = []
    defines = [word for formula in FORMULAS for word in ["--define", formula]]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_run(llem, folder, experiments, 5)
        for form in ["table", "json", "csv", "html"]:
            words = ["report", "run", "--format", form]
            before, after = quickest([earlier, *words], folder), quickest([llem, *words, *defines], folder)
            rows.append([form, f"{before:.2f}", f"{after:.2f}", f"{after / before:.2f}", "1.5"])
    header = [f"{experiments:,} × 5 runs", "without, s", "five formulas, s", "ratio", "target"]
    common.print_table(header, rows)


def unique_names(llem: str, experiments: int) -> None:
    """Four times the experiments, each with metrics of its own, should take four times as long."""
    seconds = []
    for count in [experiments, 4 * experiments]:
        with tempfile.TemporaryDirectory() as scratch:
            write_run(llem, Path(scratch), count, 1, own_names=True)
            seconds.append(quickest([llem, "report", "run", "--format", "json"], Path(scratch)))
    header = ["json, own metric names", f"{experiments:,}, s", f"{4 * experiments:,}, s", "ratio"]
    common.print_table(header, [["", *(f"{each:.2f}" for each in [*seconds, seconds[1] / seconds[0]])]])


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument(
        "--earlier", type=common.binary, help="the llem to time five formulas against [default: this one]"
    )
    parser.add_argument("--experiments", type=int, default=2_000, help="for formulas and own names")
    parser.add_argument("--skip-pandas", action="store_true")
    arguments = parser.parse_args()
    llem = arguments.llem
    formulas(llem, arguments.earlier or llem, arguments.experiments)
    unique_names(llem, arguments.experiments)
    if not arguments.skip_pandas:
        beside_pandas(llem)


def beside_pandas(llem: str) -> None:
    python = common.venv("bench-report", "pandas", "scipy") / "python"
    rows = []
    for experiments, cycles, lanes, series, targets in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_run(llem, folder, experiments, cycles, lanes=lanes, series=series)
            with (folder / "manifest.json").open("w") as manifest:
                subprocess.run([llem, "status", "run", "--json"], cwd=folder, stdout=manifest, check=True)
            peer = min(
                (common.measure([python, "-c", PEER], folder) for _ in range(2)), key=lambda c: c.seconds
            )
            runs = f"{experiments:,} × {cycles}" + (f", {lanes} lanes" if lanes > 1 else "")
            rows.append(
                [runs, "pandas", f"{peer.seconds:.2f}", "1", f"{peer.max_rss_bytes / 1e6:.1f}", "", ""]
            )
            for form, target in targets.items():
                rows.append(
                    [
                        *row(runs, form, [llem, "report", "run", "--format", *form.split()], folder, peer),
                        target,
                    ]
                )
    header = ["experiments × cycles", "report", "seconds", "÷ pandas", "memory, MB", "output, MB", "target"]
    common.print_table(header, rows)


if __name__ == "__main__":
    main()
