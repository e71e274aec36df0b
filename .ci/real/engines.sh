#!/bin/bash
# Runs the example studies in small form on real llama.cpp, Ollama and transformers, and tests HTTPS.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! command -v micromamba mamba conda >/dev/null; then
    echo "The engines come from conda-forge. Install micromamba first:" \
        "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    exit 1
fi
if ! command -v openssl >/dev/null || ! python3 -c 'import ensurepip' 2>/dev/null; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends openssl python3 python3-venv
fi

# tool.sh installs beside its own folder, so a copy of it fills the cache.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/llem-ci/engines
mkdir -p "$cache/support"
cp studies/support/tool.sh "$cache/support/"
for tool in llama.cpp gguf ollama transformers; do
    sh "$cache/support/tool.sh" install "$tool"
done

# One at a time: they share the models that the studies' setup steps make, and each fills a core.
LLEM_TEST_DOWNLOADS=$cache/downloads cargo test --test engines -- --ignored --test-threads 1
