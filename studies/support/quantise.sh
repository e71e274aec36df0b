#!/bin/sh
# quantise.sh SOURCE.gguf TARGET.gguf TYPE: makes the target, unless it exists.
set -eu

[ ! -e "$2" ] || exit 0
llama-quantize "$1" "$2.partial" "$3"
mv "$2.partial" "$2"
