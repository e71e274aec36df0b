#!/bin/bash
# Checks reports with SciPy, pandas, Chromium, Poppler and LaTeX. Pictures go to target/tmp/report-pages/.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .ci/common.sh

venv="$CI_CACHE/report"
install_packages chromium fonts-liberation poppler-utils python3-venv texlive-latex-base
if ! "$venv/bin/python" -c 'import pandas, playwright, pyarrow, scipy' 2>/dev/null; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --no-compile pandas playwright pyarrow 'scipy>=1.11'
fi

PATH="$venv/bin:$PATH" cargo test --locked --test report -- --ignored
