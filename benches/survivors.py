"""Which kinds of process outlive llem, GNU parallel and hyperfine, for each way a run can end."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import common

KINDS = [
    "child",
    "ignores-signals",
    "double-fork",
    "new-session",
    "clean-environment",
    "stopped",
    "keeps-forking",
]
ENDINGS = {
    "success": "true",
    "failure": "false",
    "timeout": "sleep 60",
    "Ctrl+C": "sleep 60",
    "SIGTERM": "sleep 60",
    "hang-up": "sleep 60",
    "SIGKILL": "sleep 60",
    "SIGKILL of the group": "sleep 60",
}
# A terminal signals the whole foreground group.
SIGNALS = {
    "Ctrl+C": (os.killpg, signal.SIGINT),
    "SIGTERM": (os.kill, signal.SIGTERM),
    "hang-up": (os.killpg, signal.SIGHUP),
    "SIGKILL": (os.kill, signal.SIGKILL),
    "SIGKILL of the group": (os.killpg, signal.SIGKILL),
}
TOOLS = ["llem", "parallel", "hyperfine"]
# Longer than llem's default grace.
SETTLING_SECONDS = 3


def command_of(tool: str, llem: str, folder: Path, times_out: bool) -> list[str]:
    if tool == "parallel":
        return ["parallel", "--will-cite", *(["--timeout", "1"] if times_out else []), "sh", ":::", "job.sh"]
    if tool == "hyperfine":
        # It has no timeout of its own.
        return ["hyperfine", "-N", "-r1", ("timeout 1 " if times_out else "") + "sh job.sh"]
    experiment = {"command": ["sh", "job.sh"], "timeout_seconds": 1 if times_out else None}
    study = {"name": "hostile", "experiments": [experiment], "measurement": {"baseline_seconds": 0}}
    return [llem, "exec", str(common.write_study(folder, study))]


def working_in(folder: Path) -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == folder:
                found.append(int(process.name))
    return found


def survives(llem: str, tool: str, ending: str, kind: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        # Only the process of this kind works in the inner folder.
        inner = folder / "inner"
        inner.mkdir()
        kinds = common.REPOSITORY / "tests/running/kinds.sh"
        (folder / "job.sh").write_text(f"(cd inner; sh '{kinds}' {kind}); touch ready; {ENDINGS[ending]}")
        quiet = subprocess.DEVNULL
        command = command_of(tool, llem, folder, ending == "timeout")
        run = subprocess.Popen(
            command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
        while run.poll() is None and not (folder / "ready").exists():
            time.sleep(0.02)
        if ending in SIGNALS:
            send, number = SIGNALS[ending]
            send(run.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(5)
        time.sleep(SETTLING_SECONDS)
        survived = bool(working_in(inner))
        while left := working_in(inner) + working_in(folder):
            for pid in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        run.wait()
        return survived


def main() -> None:
    llem = common.parser(__doc__).parse_args().llem
    common.require("parallel", "hyperfine")
    with ThreadPoolExecutor(len(KINDS)) as pool:
        trials = {
            (ending, tool): [pool.submit(survives, llem, tool, ending, kind) for kind in KINDS]
            for ending in ENDINGS
            for tool in TOOLS
        }
    rows = [
        [ending, *(sum(trial.result() for trial in trials[ending, tool]) for tool in TOOLS)]
        for ending in ENDINGS
    ]
    common.print_table([f"Kinds left alive, of {len(KINDS)}", *TOOLS], rows)


if __name__ == "__main__":
    main()
