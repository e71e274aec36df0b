"""As much of torch as gpu-check.ncl uses, with its loads put on simulated GPU 0."""

import atexit
import subprocess
import time
from types import SimpleNamespace

float16 = "float16"


def _draw(watts: int) -> None:
    subprocess.run(["simgpu", "set", "0", "load_watts", str(watts)], check=True)


def randn(shape: tuple[int, int], dtype: str, device: str) -> int:
    _draw(350 if shape[0] > 1000 else 90)
    atexit.register(_draw, 0)
    return shape[0]


def mm(left: int, right: int) -> None:
    time.sleep(0.005)


cuda = SimpleNamespace(
    is_available=lambda: True,
    synchronize=lambda: None,
    get_device_properties=lambda index: SimpleNamespace(uuid="51000000-0000-0000-0000-000000000000"),
)
