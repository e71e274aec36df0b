#!/bin/bash
# Sourced by the CI scripts, from the repository's root.

# Where real components and linters are installed.
export CI_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/llem-ci

as_root() {
  if [[ $EUID == 0 ]]; then "$@"; else sudo --preserve-env env "PATH=$PATH" "$@"; fi
}

# Installs those of the Debian packages that are missing.
install_packages() {
  local missing=() package
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
