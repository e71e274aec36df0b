#!/bin/bash
# Installs llem in the three ways that users do, and runs studies with each copy from outside the checkout.
# Debug builds reuse the dependencies in target/; --release builds what users get.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .ci/common.sh

cargo_profile=(--debug) maturin_profile=()
case "${1:-}" in
  "") ;;
  --release) cargo_profile=() maturin_profile=(--release) ;;
  *) echo "usage: $0 [--release]" >&2; exit 2 ;;
esac

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
maturin=$CI_CACHE/maturin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install_packages python3-venv
if [ ! -x "$maturin/bin/maturin" ]; then
  python3 -m venv "$maturin"
  "$maturin/bin/pip" install --quiet 'maturin>=1.7,<2'
fi

# A repository of the working tree, so that what is not yet committed is checked too.
source=$scratch/source
mkdir "$source"
git ls-files -z --cached --others --exclude-standard | tar --null --files-from - --ignore-failed-read -c | tar -x --touch -C "$source"
git -C "$source" init --quiet
git -C "$source" add --all
git -C "$source" -c user.name=llem -c user.email=llem@localhost commit --quiet --message 'The working tree'

echo "== From a git URL"
cargo install --quiet --locked "${cargo_profile[@]}" --root "$scratch/git" --git "file://$source" llem

echo "== From the package archive"
(cd "$source" && cargo package --quiet --locked --no-verify)
version=$(cargo pkgid | sed 's/.*[#@]//')
tar -x --touch -C "$scratch" -f "$CARGO_TARGET_DIR/package/llem-$version.crate"
cargo install --quiet --locked "${cargo_profile[@]}" --root "$scratch/archive" --path "$scratch/llem-$version"

echo "== From a wheel"
(cd "$source" && "$maturin/bin/maturin" build --quiet "${maturin_profile[@]}" --out "$scratch/wheels")
python3 -m venv "$scratch/wheel"
"$scratch/wheel/bin/pip" install --quiet --no-index "$scratch"/wheels/llem-*.whl

# No copy may lean on its sources, or on the library that `init` writes for editors.
rm -rf "$source" "$scratch/llem-$version"
for way in git archive wheel; do
  mkdir "$scratch/use-$way"
  (
    cd "$scratch/use-$way"
    export PATH=$scratch/$way/bin:/usr/bin:/bin
    llem init >/dev/null && llem init --dhall >/dev/null
    rm llem.ncl llem.dhall
    for study in study.ncl study.dhall; do
      llem exec "$study" --cycles 1 --no-gaps --out "run-$study" >log 2>&1 || { cat log >&2; exit 1; }
      grep -q wall_seconds "run-$study/manifest.json"
    done
    echo "$way: $(llem --version) ran both studies"
  )
done
