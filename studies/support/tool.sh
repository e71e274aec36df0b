#!/bin/sh
# The tools that the example studies need. One that you have is used as it is; any other is
# installed under studies/downloads/, which you may delete at any time.
#
#   tool.sh install TOOL           TOOL is llama.cpp, ollama, transformers or gguf
#   tool.sh run TOOL COMMAND...    runs the command with that tool on PATH
set -eu

usage() {
    echo "usage: tool.sh install TOOL | tool.sh run TOOL COMMAND..." >&2
    exit 2
}

fail() {
    echo "$*" >&2
    exit 1
}

[ $# -ge 2 ] || usage
action=$1
tool=$2
shift 2
case $tool in llama.cpp | ollama | transformers | gguf) ;; *) usage ;; esac
downloads=$(cd "$(dirname "$0")/.." && pwd)/downloads
prefix=$downloads/$tool

has_modules() {
    python3 -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' "$@"
}

is_present() {
    case $tool in
        llama.cpp) command -v llama-server && command -v llama-quantize ;;
        ollama) command -v ollama ;;
        transformers) command -v transformers && has_modules torch transformers accelerate fastapi uvicorn ;;
        gguf) has_modules gguf huggingface_hub ;;
    esac >/dev/null 2>&1
}

from_conda_forge() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        fail "$tool is not installed, and neither is micromamba, which would fetch it from conda-forge.
Install micromamba (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html),
or put $tool on PATH yourself. Then: llem resume --retry-failed"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

install() {
    case $tool in
        llama.cpp | ollama) from_conda_forge "$tool=*=cpu*" ;;
        transformers)
            from_conda_forge python=3.12 pytorch-cpu pip
            "$prefix/bin/python3" -m pip install --quiet 'transformers[serving]'
            ;;
        gguf)
            python3 -m venv "$prefix" ||
                fail "Converting the model needs Python 3 with venv: apt install python3-venv, or the like.
Then: llem resume --retry-failed"
            "$prefix/bin/python3" -m pip install --quiet gguf huggingface_hub
            ;;
    esac
}

# The stamp comes last, so an install that was interrupted is begun again.
case $action in
    install)
        [ -e "$prefix/.installed" ] || is_present || {
            rm -rf "$prefix"
            mkdir -p "$downloads"
            install
            touch "$prefix/.installed"
        }
        ;;
    run)
        [ ! -e "$prefix/.installed" ] || export PATH="$prefix/bin:$PATH"
        # Keeps the studies' models and Ollama's key out of your own ~/.ollama.
        [ "$tool" != ollama ] || export HOME="$downloads"
        exec "$@"
        ;;
    *) usage ;;
esac
