# shellcheck shell=bash
# Source this from console/ to get Node and the packages of the lock file.
# shellcheck source=interop/env.sh
. ../interop/env.sh
node -e 'process.exit(process.features.typescript ? 0 : 1)' 2>/dev/null || { ../interop/install.sh && hash -r; }
if ! cmp -s package-lock.json node_modules/installed; then
  npm ci --ignore-scripts --no-audit --no-fund
  cp package-lock.json node_modules/installed
fi
PATH=$PWD/node_modules/.bin:$PATH

# from_conda PROGRAM PACKAGE... puts conda-forge's packages on PATH, unless the program is there already.
from_conda() {
  local prefix=$ACPD_TOOLS/$1
  ! command -v "$1" >/dev/null || return 0
  if [ "$(cat "$prefix/installed" 2>/dev/null)" != "${*:2}" ]; then
    command -v micromamba >/dev/null || { echo "Put $1 or micromamba on PATH." >&2 && return 1; }
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "${@:2}"
    echo "${*:2}" >"$prefix/installed"
  fi
  PATH=$PATH:$prefix/bin
}

# from_debian PROGRAM PACKAGE... installs them, if the program is missing and this is root.
from_debian() {
  if command -v "$1" >/dev/null || [ "$(id -u)" != 0 ]; then return; fi
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${@:2}" >/dev/null
}
