#!/usr/bin/env bash
# Checks reports with SciPy, pandas, Chromium and LaTeX. Screenshots go to target/tmp/report-pages/.
set -euo pipefail
cd "$(dirname "$0")/../.."

venv="${XDG_CACHE_HOME:-$HOME/.cache}/llem-ci/report"
packages=()
command -v chromium >/dev/null || packages+=(chromium fonts-liberation)
command -v pdflatex >/dev/null || packages+=(texlive-latex-base)
python3 -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
if ((${#packages[@]})); then
    root=()
    ((EUID == 0)) || root=(sudo)
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi
if ! "$venv/bin/python" -c 'import pandas, playwright, scipy' 2>/dev/null; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --no-compile pandas playwright 'scipy>=1.11'
fi

PATH="$venv/bin:$PATH" cargo test --test report -- --ignored
