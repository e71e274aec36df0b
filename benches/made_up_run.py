"""Writes the folder of a large run with made-up results, which would take weeks to measure."""

import json
import random
import subprocess
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

START = datetime(2026, 1, 1, tzinfo=UTC)
RUN_SECONDS = 10
LANES_PER_HOST = 8
LATENCIES = [
    f"{time}_{of}_seconds" for time in ["ttft", "itl", "tpot", "latency"] for of in ["mean", "p50", "p95"]
]
# As many as an engine experiment with a meter has.
METRICS = [
    *LATENCIES,
    *[
        "wall_seconds",
        "cpu_seconds",
        "max_rss_bytes",
        "window_seconds",
        "startup_seconds",
        "throttled_seconds",
    ],
    *["gpu_joules", "energy_joules", "net_joules", "mean_watts", "idle_watts", "edp_joule_seconds"],
    *["joules_per_output_token", "joules_per_request", "output_tokens_per_second", "requests_per_second"],
    *["requests", "input_tokens", "output_tokens", "start_celsius", "peak_celsius", "mean_clock_mhz"],
    *[f"phase.{name}.{of}" for name in ["startup", "measure"] for of in ["seconds", "joules", "count"]],
]


def opening(lane: int, lanes: int) -> list[dict[str, Any]]:
    host = f"node{lane // LANES_PER_HOST}"
    role = "whole" if lanes == 1 else {"lane": lane}
    session = {"format": 1, "llem": "0", "at": START.isoformat(), "role": role, "host": host}
    machine = {"host": host, "gpus": [{"uuid": f"GPU-{lane}", "name": "Simulated GPU"}]}
    return [
        {"opened": session | {"boot_id": "", "pid": 0, "token": ""}},
        {"measuring": {"machine": machine, "scope": ["gpu"]}},
    ]


def records(
    node: dict[str, Any], lane: int, turn: int, noise: random.Random, own_names: bool
) -> list[dict[str, Any]]:
    start, end = (START + timedelta(seconds=RUN_SECONDS * step) for step in [turn, turn + 1])
    size = 100 + node["params"]["batch"] + 3 * node["params"]["watts"] + lane % 5
    own = [f"{kind}_{node['name']}" for kind in ["accuracy", "loss", "tokens_per_second"] if own_names]
    metrics = {name: size * noise.gauss(1, 0.01) for name in METRICS + own}
    started = {
        "node": node["id"],
        "at": start.isoformat(),
        "dir": f"nodes/{node['id']}",
        "device": f"GPU-{lane}",
    }
    ended = {
        "node": node["id"],
        "at": end.isoformat(),
        "outcome": {"status": "completed", "metrics": metrics},
    }
    return [{"started": started}, {"ended": ended}]


def write_series(folder: Path, noise: random.Random) -> None:
    folder.mkdir(parents=True)
    rows = (f"{step / 10},{noise.gauss(250, 20):.2f},{50 + step / 10}\n" for step in range(10 * RUN_SECONDS))
    (folder / "series.csv").write_text("seconds,watts,celsius\n" + "".join(rows))
    (folder / "phases.csv").write_text(f"name,begin_seconds,end_seconds\nmeasure,2,{RUN_SECONDS}\n")


def write_journal(path: Path, entries: list[dict[str, Any]]) -> None:
    with path.open("a") as journal:
        for line in map(json.dumps, entries):
            journal.write(f"{zlib.crc32(line.encode()):08x} {line}\n")


def write(
    llem: str,
    folder: Path,
    experiments: int,
    cycles: int,
    lanes: int = 1,
    series: bool = False,
    own_names: bool = False,
) -> None:
    params = [{"batch": 1 + at % 100, "watts": 1 + at // 100} for at in range(experiments)]
    sweep = [{"name": "batch={batch} watts={watts}".format(**each), "params": each} for each in params]
    study = {
        "name": "made-up",
        "execution": {"cycles": cycles},
        "experiments": [experiment | {"command": ["true"]} for experiment in sweep],
    }
    (folder / "journal").mkdir(parents=True)
    (folder / "study.json").write_text(json.dumps(study))
    origin = {
        "created_at": START.isoformat(),
        "study_file": "",
        "root": "",
        "overrides": {},
        "no_gaps": False,
    }
    (folder / "run.json").write_text(json.dumps({"format": 1, "origin": origin, "study": study}))
    plan = subprocess.run([llem, "plan", folder / "study.json", "--json"], check=True, capture_output=True)
    noise = random.Random(1)
    shares: list[list[dict[str, Any]]] = [[] for _ in range(lanes)]
    for position, node in enumerate(json.loads(plan.stdout)["nodes"]):
        shares[(position + node["cycle"]) % lanes].append(node)
    placed = {"placed": {"shares": [[node["id"] for node in share] for share in shares]}}
    for lane, share in enumerate(shares):
        journal = folder / "journal" / f"{lane + 1:06}-lane-{lane}.log"
        write_journal(journal, opening(lane, lanes) + ([placed] if lane == 0 else []))
        for turn, node in enumerate(share):
            write_journal(journal, records(node, lane, turn, noise, own_names))
            if series:
                write_series(folder / "nodes" / node["id"], noise)
