"""The time, memory and size of reports on made-up runs, beside pandas summarising the same results."""

import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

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


def main() -> None:
    llem = common.parser(__doc__).parse_args().llem
    python = common.venv("bench-report", "pandas", "scipy") / "python"
    rows = []
    for experiments, cycles, lanes, series, targets in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # In a child, since a command's peak memory starts at that of the process that spawns it.
            with ProcessPoolExecutor(1) as child:
                child.submit(
                    made_up_run.write, llem, folder / "run", experiments, cycles, lanes, series
                ).result()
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
