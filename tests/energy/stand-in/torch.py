"""As much of torch as gpu-check.ncl uses, with its loads put on simulated GPU 0."""

import subprocess
from types import SimpleNamespace

float16 = "float16"
_size = 0


def randn(shape, dtype, device):
    return shape[0]


def mm(left, right):
    global _size
    _size = left


def _synchronize():
    watts = "350" if _size > 1000 else "90"
    subprocess.run(["simgpu", "load", "0", watts, "0.25"], check=True)


cuda = SimpleNamespace(
    is_available=lambda: True,
    synchronize=_synchronize,
    get_device_properties=lambda index: SimpleNamespace(uuid="51000000-0000-0000-0000-000000000000"),
)
