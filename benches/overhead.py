"""What llem itself costs: per node, in the times it reports, while it waits, and across lanes."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import common

ROUNDS = 3


def study(nodes: int, command: list[str]) -> dict[str, object]:
    experiments = [{"params": {"n": n}, "command": command} for n in range(nodes)]
    return {"name": "overhead", "experiments": experiments, "measurement": {"baseline_seconds": 0}}


def execute(llem: str, scratch: Path, described: dict[str, object], *flags: str) -> tuple[float, Path]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    path = common.write_study(folder, described)
    return common.measure([llem, "exec", path, "--out", "run", *flags], folder).seconds, folder / "run"


def medians(contenders: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Takes turns, so that a busy spell hits all alike."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(taken[name] for taken in rounds) for name in contenders}


def per_node(llem: str, scratch: Path) -> None:
    def shell(script: str) -> float:
        return common.measure(["bash", "-c", script], scratch).seconds / 1000

    def own(nodes: int, *flags: str) -> float:
        return execute(llem, scratch, study(nodes, ["/bin/true"]), *flags)[0] / nodes

    peer = "GNU `parallel -j1 --joblog`, 1,000"
    taken = medians(
        {
            peer: lambda: shell("seq 1000 | parallel --will-cite -j1 --joblog jobs.log /bin/true"),
            "bash loop, 1,000": lambda: shell("for _ in $(seq 1000); do /bin/true; done"),
            "llem, 1,000": lambda: own(1000),
            "llem, 10,000": lambda: own(10_000),
            "llem, 10,000 on 4 lanes": lambda: own(10_000, "--lanes", lanes(4)),
            "llem, 10,000 on 64 lanes": lambda: own(10_000, "--lanes", lanes(64)),
        }
    )
    rows = [[name, f"{seconds * 1e3:.2f}", f"{seconds / taken[peer]:.2f}"] for name, seconds in taken.items()]
    common.print_table(["Runs of `true`", "ms each", "Ratio to parallel"], rows)


def against_earlier(llem: str, earlier: str, scratch: Path) -> None:
    rows = []
    for nodes, rounds in [(1000, 15), (10_000, 3)]:
        described = study(nodes, ["/bin/true"])
        taken = [
            [execute(each, scratch, described)[0] / nodes for each in (earlier, llem)] for _ in range(rounds)
        ]
        then, now = map(statistics.median, zip(*taken, strict=True))
        rows.append([f"{nodes:,}", f"{then * 1e3:.2f}", f"{now * 1e3:.2f}", f"{now / then:.2f}"])
    common.print_table(["Runs of `true`", "The earlier llem, ms each", "This one", "Ratio"], rows)


def lanes(count: int) -> str:
    return ",".join(map(str, range(count)))


def wall_time(llem: str, scratch: Path) -> None:
    rows = []
    for command in [["/bin/true"], ["/bin/sleep", "0.05"]]:
        _, run = execute(llem, scratch, study(100, command))
        nodes = json.loads((run / "manifest.json").read_text())["nodes"].values()
        own = statistics.median(node["metrics"]["wall_seconds"] for node in nodes)
        common.measure(["hyperfine", "-N", "-r100", "--export-json", "h.json", " ".join(command)], scratch)
        peer = json.loads((scratch / "h.json").read_text())["results"][0]["median"]
        rows.append([f"`{' '.join(command)}`", *(f"{s * 1e3:.2f}" for s in (own, peer, own - peer))])
    common.print_table(["Median of 100", "`wall_seconds`, ms", "hyperfine, ms", "Difference"], rows)


def private_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(("RssAnon", "VmSwap")))


def while_waiting(llem: str, scratch: Path) -> None:
    cases = {
        "sleeps": "sleep 60",
        "polls with new processes": "while :; do sleep 0.1; done",
        "prints 2 GB": "for _ in $(seq 20); do head -c 100M /dev/zero; sleep 0.5; done; sleep 60",
    }
    rows = []
    for name, script in cases.items():
        folder = Path(tempfile.mkdtemp(dir=scratch))
        experiments = [{"params": {"n": n}, "command": ["true"]} for n in range(9999)]
        last = {"name": "last", "command": ["sh", "-c", f"echo $PPID > keeper; {script}"]}
        common.write_study(folder, {**study(0, []), "experiments": [*experiments, last]})
        quiet = subprocess.DEVNULL
        with subprocess.Popen([llem, "exec", "study.json"], cwd=folder, stdout=quiet, stderr=quiet) as run:
            while run.poll() is None and not (folder / "keeper").exists():
                time.sleep(0.1)
            time.sleep(2)
            pids = [run.pid, int((folder / "keeper").read_text())]
            before, began = sum(map(common.cpu_seconds, pids)), time.monotonic()
            time.sleep(10)
            share = (sum(map(common.cpu_seconds, pids)) - before) / (time.monotonic() - began)
            rows.append([name, f"{share:.3%}", f"{sum(map(private_bytes, pids)) / 1e6:.1f}"])
            run.terminate()
    common.print_table(["The last of 10,000 experiments", "llem + keeper, of one core", "Private MB"], rows)


def lane_speed_up(llem: str, scratch: Path) -> None:
    described = study(24, ["sleep", "0.5"])
    one, four = (execute(llem, scratch, described, "--lanes", lanes(count))[0] for count in (1, 4))
    common.print_table(
        ["24 runs of 0.5 s", "Seconds", "Speed-up"],
        [["1 lane", f"{one:.2f}", "1"], ["4 lanes", f"{four:.2f}", f"{one / four:.2f}"]],
    )


def main() -> None:
    parts = {part.__name__: part for part in (per_node, wall_time, while_waiting, lane_speed_up)}
    parser = common.parser(__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--earlier", type=common.binary, help="only compare the time per run with this llem")
    arguments = parser.parse_args()
    common.require("parallel", "hyperfine")
    # Beside the build, since /tmp may be a file system on which a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=common.REPOSITORY / "target") as scratch:
        if arguments.earlier:
            return against_earlier(arguments.llem, arguments.earlier, Path(scratch))
        for name in arguments.only or parts:
            parts[name](arguments.llem, Path(scratch))


if __name__ == "__main__":
    main()
