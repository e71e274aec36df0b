"""What the benchmarks share: the binary under test, peers in a venv, timing and tables."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "llem-ci"


def parser(description: str | None) -> argparse.ArgumentParser:
    """A parser that already has `--llem`."""
    made = argparse.ArgumentParser(description=description)
    default = REPOSITORY / "target/release/llem"
    made.add_argument("--llem", type=binary, default=str(default), help="the binary to measure")
    return made


def binary(path: str) -> str:
    if not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"{path} does not exist; run `cargo build --release`")
    return str(Path(path).resolve())


def require(*programs: str) -> None:
    missing = [program for program in programs if shutil.which(program) is None]
    if missing:
        sys.exit(f"install the peers first: apt-get install {' '.join(missing)}")


def venv(name: str, *requirements: str) -> Path:
    """The `bin` folder of a cached venv that holds the requirements."""
    folder = CACHE / name
    stamp = folder / "requirements.txt"
    wanted = "\n".join(requirements)
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
        stamp.write_text(wanted)
    return folder / "bin"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    max_rss_bytes: int


def measure(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None) -> Cost:
    """Runs a command that must succeed, with its output in `cwd/output.log`."""
    log = cwd / "output.log"
    with log.open("wb") as output:
        began = time.perf_counter()
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        sys.exit(f"{command[0]} exited with {child.returncode}:\n{log.read_text(errors='replace')[-2000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def cpu_seconds(pid: int) -> float:
    """The CPU time of a live process, to the nanosecond and with its ended threads."""
    # This is the clock that clock_getcpuclockid(3) returns.
    return time.clock_gettime(~pid << 3 | 2)


def write_study(folder: Path, study: Mapping[str, object]) -> Path:
    path = folder / "study.json"
    path.write_text(json.dumps(study))
    return path


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
