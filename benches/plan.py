"""How long `llem plan` takes: against llenergymeasure, in both languages, and as a sweep grows."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import common

PEER = "llenergymeasure==0.7.0"
MEGABYTE = 1_000_000


def peer_study(count: int) -> str:
    """A grid of count / 100 by 100 vLLM settings, none of which the peer prunes or merges."""
    return f"""study_name: grid
serving_mode: offline
engine: vllm
task: {{model: m, dataset: {{n_prompts: 100}}}}
sweep:
  vllm.engine_params.max_model_len: {list(range(1001, 1001 + count // 100))}
  vllm.engine_params.max_num_seqs: {list(range(1, 101))}
"""


def nickel_study(count: int) -> str:
    return f"""let llem = import "llem.ncl" in
let axes = {{ length = llem.range 1001 {1000 + count // 100} 1, sequences = llem.range 1 100 1 }} in
{{
  name = "grid",
  execution.config_gap_seconds = 60,
  experiments = llem.sweep axes (fun p => {{
    engine = {{ kind = 'vllm, model = "m", args = ["--max-model-len", p.length, "--max-num-seqs", p.sequences] }},
    workload.requests = 100,
  }}),
}} | llem.Study
"""


def dhall_study(count: int, experiment: str) -> str:
    return f"""let llem = env:LLEM
let workload = Some llem.Workload::{{ requests = Some 100 }}
let engine = llem.Engine::{{ kind = llem.EngineKind.vllm, model = Some "m" }}
let make = \\(length : Natural) -> \\(sequences : Natural) ->
  let args = [ "--max-model-len", Natural/show length, "--max-num-seqs", Natural/show sequences ]
  in llem.point llem.Experiment::{{ {experiment} }}
let hundred = llem.range 1 100 1
let inner = \\(length : Natural) -> llem.axis.naturals "sequences" hundred (make length)
let axes = llem.axis.naturals "length" (llem.range 1001 {1000 + count // 100} 1) inner
in llem.Study::{{
  , name = "grid", execution = llem.Execution::{{ config_gap_seconds = 60.0 }}, experiments = llem.sweep axes }}
"""


def resident_bytes(pid: int) -> int:
    """Of a process and its children together, at this moment."""
    total = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rsplit(")", 1)[1].split()
        except (OSError, IndexError):
            continue
        if pid in (int(stat.parent.name), int(fields[1])):
            total += int(fields[21]) * 4096
    return total


def peak_together(command: Sequence[str | Path], folder: Path) -> int:
    """Sampled in a run of its own, since the kernel reports only the largest single process."""
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while child.poll() is None:
        peak = max(peak, resident_bytes(child.pid))
        time.sleep(0.002)
    return peak


def cost(command: Sequence[str | Path], folder: Path, repeats: int) -> tuple[float, int]:
    """The median time, and the peak memory of all processes."""
    runs = [common.measure(command, folder) for _ in range(repeats)]
    largest = max(run.max_rss_bytes for run in runs)
    return statistics.median(run.seconds for run in runs), max(largest, peak_together(command, folder))


def against_peer(llem: str, folder: Path) -> None:
    peer = common.venv("llenergymeasure", PEER) / "llem"
    studies = {
        "llenergymeasure 0.7.0": ("peer.yaml", peer_study(10_000)),
        "llem, Nickel": ("grid.ncl", nickel_study(10_000)),
        "llem, Dhall": ("grid.dhall", dhall_study(10_000, "engine = Some (engine // { args }), workload")),
        "llem, Dhall, plain commands": ("plain.dhall", dhall_study(10_000, "command = args")),
    }
    costs = {}
    for name, (file, text) in studies.items():
        (folder / file).write_text(text)
        command: list[str | Path] = (
            [peer, "study", "plan", file] if file == "peer.yaml" else [llem, "plan", file]
        )
        costs[name] = cost(command, folder, 3)
        if "10000" not in (folder / "output.log").read_text().replace(",", ""):
            sys.exit(f"{name} did not plan 10,000 experiments")
    peer_seconds = next(iter(costs.values()))[0]
    common.print_table(
        ["10,000 experiments", "Seconds", "Times faster", "Peak MB, all processes"],
        [
            [name, f"{seconds:.2f}", f"{peer_seconds / seconds:.1f}", memory // MEGABYTE]
            for name, (seconds, memory) in costs.items()
        ],
    )


def growth(llem: str, folder: Path) -> None:
    rows = []
    for count in (10_000, 30_000, 100_000):
        (folder / "grid.ncl").write_text(nickel_study(count))
        seconds, memory = cost([llem, "plan", "grid.ncl"], folder, 1)
        each = [f"{seconds / count * 1e6:.0f}", f"{memory / count / 1000:.1f}"]
        rows.append([f"{count:,}", f"{seconds:.2f}", memory // MEGABYTE, *each])
    common.print_table(["Nickel experiments", "Seconds", "Peak MB", "µs each", "kB each"], rows)


def shipped(llem: str, folder: Path) -> None:
    rows = []
    for dhall in sorted((common.REPOSITORY / "studies").glob("*.dhall")):
        times = [cost([llem, "plan", study], folder, 11)[0] for study in (dhall.with_suffix(".ncl"), dhall)]
        rows.append([dhall.stem, *(f"{seconds * 1000:.0f}" for seconds in times)])
    common.print_table(["Shipped study", "Nickel, ms", "Dhall, ms"], rows)


def main() -> None:
    llem = common.parser(__doc__).parse_args().llem
    with tempfile.TemporaryDirectory() as scratch:
        for table in (against_peer, growth, shipped):
            table(llem, Path(scratch))


if __name__ == "__main__":
    main()
