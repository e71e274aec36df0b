#!/bin/bash
# Runs the example studies in small form on real llama.cpp, Ollama and transformers, and tests HTTPS.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .ci/common.sh

if ! command -v micromamba mamba conda >/dev/null; then
  echo "The engines come from conda-forge. Install micromamba first:" \
    "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
  exit 1
fi
install_packages openssl python3-venv

# tool.sh installs beside its own folder, so a copy of it fills the cache.
cache=$CI_CACHE/engines
mkdir -p "$cache/support"
cp studies/support/tool.sh "$cache/support/"
for tool in llama.cpp gguf ollama transformers; do
  sh "$cache/support/tool.sh" install "$tool"
done

# One at a time: they share the models that the studies' setup steps make, and each fills a core.
LLEM_TEST_DOWNLOADS=$cache/downloads cargo test --locked --test engines real:: -- --ignored --test-threads 1
