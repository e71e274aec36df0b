#!/bin/bash
# Runs the makers' SGLang on a CPU under its preset, and has the makers' vLLM parse llem's command line
# and requests. It installs about 15 GB and takes many minutes, so .ci/run leaves it out.
# With --install, it only installs.
set -euo pipefail
cd "$(dirname "$0")/../../.."
source .ci/common.sh

sglang_version=1.0.1
vllm_version=0.35.0
cache=$CI_CACHE/makers
export UV_CACHE_DIR=$cache/uv-cache UV_NATIVE_TLS=1

install_packages python3-venv
if [[ ! -x $cache/uv/bin/uv ]]; then
  python3 -m venv "$cache/uv"
  "$cache/uv/bin/pip" install --quiet uv
fi

# Installs packages into the venv that is named first.
install() {
  local venv=$cache/$1
  shift
  [[ -d $venv ]] || "$cache/uv/bin/uv" venv --quiet --python python3 "$venv"
  "$cache/uv/bin/uv" pip install --quiet --python "$venv/bin/python" "$@"
}

# SGLang's wheel is built for CUDA. On a CPU it runs without the libraries for GPUs, and with an empty
# stand-in for its own kernels.
if [[ ! -e $cache/sglang/$sglang_version ]]; then
  install sglang --no-deps "sglang==$sglang_version"
  packages=$("$cache/sglang/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  sed -n 's/^Requires-Dist: //p' "$packages"/sglang-*.dist-info/METADATA |
    grep -Eiv 'extra ==|^(cuda-|flashinfer|humming|nvidia-(cutlass|mathdx)|nvshmem|quack|sgl-|sglang-kernel|tilelang|tml-|torch_memory)' \
      >"$cache/sglang/requirements.txt"
  install sglang --requirement "$cache/sglang/requirements.txt"
  cp .ci/real/opt-in/sgl_kernel.py "$packages/"
  touch "$cache/sglang/$sglang_version"
fi
if [[ ! -e $cache/vllm/$vllm_version ]]; then
  install vllm "vllm==$vllm_version"
  touch "$cache/vllm/$vllm_version"
fi
[[ ${1:-} != --install ]] || exit 0

# Without cached byte code, each start takes three times as long.
unset PYTHONDONTWRITEBYTECODE
# Threads that spin for each other crawl on a small machine.
export OMP_NUM_THREADS=1
LLEM_TEST_MAKERS=$cache cargo test --locked --test engines makers:: -- --ignored --test-threads 1
