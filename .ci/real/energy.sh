#!/usr/bin/env bash
# Runs gpu-check.ncl with nvidia-ml-py on the simulated driver, and reads a time series with pandas.
set -euo pipefail
cd "$(dirname "$0")/../.."

venv="${XDG_CACHE_HOME:-$HOME/.cache}/llem-ci/energy"
if ! python3 -c 'import ensurepip' 2>/dev/null; then
    root=()
    ((EUID == 0)) || root=(sudo)
    "${root[@]}" apt-get update -qq
    "${root[@]}" apt-get install -y -qq --no-install-recommends python3 python3-venv
fi
if ! "$venv/bin/python" -c 'import pandas, pynvml' 2>/dev/null; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --no-compile nvidia-ml-py pandas
fi

PATH="$venv/bin:$PATH" cargo test --test energy -- --ignored
