# shellcheck shell=bash
# Source this to put the tools of install.sh on PATH.
export ACPD_TOOLS=${ACPD_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/acpd-tools}
export PATH=$ACPD_TOOLS/node/bin:$ACPD_TOOLS/venv/bin:$PATH
