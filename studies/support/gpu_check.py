"""The loads of gpu-check.ncl, with the GPU's counter read in this process, and the verdict on them."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

WINDOW_SECONDS = 10.0
MATRIX_SIZES = {"light": 512, "heavy": 8192}
MOST_ERROR_PERCENT = 1.0
MOST_CPU_PERCENT = 0.5
FIXED_GAP = "fixed_gap_seconds"


class Load:
    """Products of half-precision matrices on the first visible GPU."""

    def __init__(self, kind: str) -> None:
        try:
            import torch
        except ImportError as error:
            raise SystemExit(f"{error}; install it with: pip install torch") from None
        if not torch.cuda.is_available():
            raise SystemExit("torch sees no GPU; install a CUDA build of it, and check CUDA_VISIBLE_DEVICES")
        self.torch: Any = torch
        self.matrix = self.torch.randn((MATRIX_SIZES[kind],) * 2, dtype=torch.float16, device="cuda")
        self.uuid = str(getattr(torch.cuda.get_device_properties(0), "uuid", ""))
        self.run(0.0)

    def run(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while True:
            for _ in range(10):
                self.torch.mm(self.matrix, self.matrix)
            self.torch.cuda.synchronize()
            if time.monotonic() >= end:
                return


# Each gives, for every GPU in NVML's order, its UUID and a function that reads its millijoules.
Counters = list[tuple[str, Callable[[], int]]]


def counters_by_pynvml() -> Counters:
    import pynvml

    def counter(index: int) -> tuple[str, Callable[[], int]]:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid = str(pynvml.nvmlDeviceGetUUID(handle))
        return uuid, lambda: int(pynvml.nvmlDeviceGetTotalEnergyConsumption(handle))

    pynvml.nvmlInit()
    return [counter(index) for index in range(pynvml.nvmlDeviceGetCount())]


def counters_by_ctypes() -> Counters:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")

    def call(name: str, *arguments: Any) -> None:
        if status := nvml[name](*arguments):
            raise SystemExit(f"{name} failed with NVML status {status}")

    def counter(index: int) -> tuple[str, Callable[[], int]]:
        handle, uuid, energy = ctypes.c_void_p(), ctypes.create_string_buffer(96), ctypes.c_ulonglong()
        call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(handle))
        call("nvmlDeviceGetUUID", handle, uuid, len(uuid))

        def read() -> int:
            call("nvmlDeviceGetTotalEnergyConsumption", handle, ctypes.byref(energy))
            return energy.value

        return uuid.value.decode(), read

    count = ctypes.c_uint()
    call("nvmlInit_v2")
    call("nvmlDeviceGetCount_v2", ctypes.byref(count))
    return [counter(index) for index in range(count.value)]


class Counter:
    def __init__(self, uuid: str) -> None:
        try:
            counters, self.reader = counters_by_pynvml(), "nvidia-ml-py"
        except ImportError:
            counters, self.reader = counters_by_ctypes(), "ctypes"
        matching = [index for index, (known, _) in enumerate(counters) if uuid and uuid in known]
        if not matching and len(counters) != 1:
            raise SystemExit("cannot tell which of the GPUs torch uses; upgrade torch to 2.5 or later")
        self.index = matching[0] if matching else 0
        self.read = counters[self.index][1]

    def next_step(self) -> tuple[float, float]:
        """The time and joules of its next step: between steps, a reading is up to one step old."""
        before, deadline = self.read(), time.monotonic() + 2
        while (asked := time.monotonic()) < deadline:
            if (millijoules := self.read()) != before:
                return (asked + time.monotonic()) / 2, millijoules / 1000
            time.sleep(0.001)
        raise SystemExit("the GPU's energy counter did not move in 2 s")


def stat_fields(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def llem_pid() -> int:
    """The parent of the keeper that this command runs under."""
    pid = os.getppid()
    while pid > 1:
        parent = int(stat_fields(pid)[1])
        if b"__keeper" in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
            return parent
        pid = parent
    raise SystemExit("run this through: llem exec studies/gpu-check.ncl")


def cpu_seconds(pid: int) -> float:
    try:
        # What clock_getcpuclockid(3) returns; /proc counts only in hundredths of a second.
        return time.clock_gettime(~pid << 3 | 2)
    except OSError:
        return sum(map(int, stat_fields(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def node_file(name: str) -> Path:
    return Path(os.environ["LLEM_NODE_DIR"]) / name


def probe(_: argparse.Namespace) -> None:
    counter = Counter(Load("light").uuid)
    steps = [counter.next_step()[0] for _ in range(11)]
    began = time.monotonic()
    for _call in range(20):
        counter.read()
    call_ms, step_ms = (time.monotonic() - began) / 20 * 1000, (steps[-1] - steps[0]) / 10 * 1000
    facts = f"The counter was read by {counter.reader}. It steps every {step_ms:.1f} ms"
    Path(os.environ["LLEM_RUN_DIR"], "gpu-check.txt").write_text(f"{facts}; a call takes {call_ms:.3f} ms.")


def heat(args: argparse.Namespace) -> None:
    # In a child, so that its CUDA context is gone during the wait, as in a real gap.
    if (child := os.fork()) == 0:
        Load(args.load).run(WINDOW_SECONDS)
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        raise SystemExit("the load before the gap failed")
    time.sleep(args.wait)
    node_file(FIXED_GAP).write_text(str(args.wait))


def measure(args: argparse.Namespace) -> None:
    load, llem = Load(args.load), llem_pid()
    counter = Counter(load.uuid)
    cpu_before = cpu_seconds(llem)
    began, joules_before = counter.next_step()
    load.run(WINDOW_SECONDS)
    ended, joules_after = counter.next_step()
    metrics = {
        "counter_joules": joules_after - joules_before,
        "gpu_index": counter.index,
        "llem_cpu_percent": 100 * (cpu_seconds(llem) - cpu_before) / (ended - began),
    }
    if node_file(FIXED_GAP).exists():
        metrics[FIXED_GAP] = float(node_file(FIXED_GAP).read_text())
    with open(os.environ["LLEM_MARKS"], "a") as marks:
        marks.write(f"begin measure {began}\nend measure {ended}\n")
    Path(os.environ["LLEM_METRICS"]).write_text(json.dumps(metrics))


def rows_of(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    rows, gap_seconds = [], None
    for node in manifest["nodes"].values():
        if node["kind"] == "config_gap":
            gap_seconds = node.get("waited_seconds")
        elif node["kind"] == "experiment":
            metrics = node["metrics"]
            ours, theirs = (
                metrics.get(f"gpu.{metrics.get('gpu_index')}.joules"),
                metrics.get("counter_joules"),
            )
            row = {
                "experiment": node["name"],
                "llem J": ours,
                "counter J": theirs,
                "error %": 100 * (ours / theirs - 1) if ours and theirs else None,
                "llem CPU %": metrics.get("llem_cpu_percent"),
                "gap s": metrics.get(FIXED_GAP, gap_seconds),
                "start °C": metrics.get("start_celsius"),
                "peak °C": metrics.get("peak_celsius"),
                "warnings": " ".join(warning["code"] for warning in node["warnings"]),
            }
            rows.append(row)
    return rows


def cell(value: Any) -> str:
    return value if isinstance(value, str) else "absent" if value is None else f"{round(value, 2):g}"


def table(rows: list[dict[str, Any]]) -> list[str]:
    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([cell(value) for value in row.values()] for row in rows),
    ]
    return [f"| {' | '.join(line)} |" for line in lines]


def judge(_: argparse.Namespace) -> None:
    run = Path(os.environ["LLEM_RUN_DIR"])
    manifest = json.loads(subprocess.check_output([f"/proc/{llem_pid()}/exe", "status", run, "--json"]))
    session, rows, facts = manifest["sessions"][-1], rows_of(manifest), run / "gpu-check.txt"
    gpus = ", ".join(gpu["name"] for gpu in session["machine"]["gpus"])
    idle = session["baselines"][-1] if session["baselines"] else {}

    def within(column: str, most: float) -> bool:
        return all(row[column] is not None and abs(row[column]) <= most for row in rows)

    agrees, is_cheap = within("error %", MOST_ERROR_PERCENT), within("llem CPU %", MOST_CPU_PERCENT)
    lines = [
        f"# llem on {gpus}, driver {session['machine']['driver']}",
        "",
        f"Idle: {cell(idle.get('watts'))} W, {cell(idle.get('celsius'))} °C.",
        facts.read_text() if facts.exists() else "The setup step failed; see its stderr.log.",
        "",
        *table(rows),
        "",
        f"- Within {MOST_ERROR_PERCENT:g}% of the counter: {'yes' if agrees else 'NO'}",
        f"- llem under {MOST_CPU_PERCENT:g}% of one core: {'yes' if is_cheap else 'NO'}",
    ]
    (run / "gpu-check.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    if not agrees:
        raise SystemExit(f"llem and the counter disagree, or a result is missing; see {run / 'gpu-check.md'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["probe", "heat", "measure", "judge"])
    parser.add_argument("load", nargs="?", choices=list(MATRIX_SIZES), default="heavy")
    parser.add_argument("wait", nargs="?", type=float, default=0.0, help="seconds, after `heat`")
    args = parser.parse_args()
    {"probe": probe, "heat": heat, "measure": measure, "judge": judge}[args.action](args)


if __name__ == "__main__":
    main()
