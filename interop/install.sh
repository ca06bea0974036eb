#!/usr/bin/env bash
# Installs what the suites need into $ACPD_TOOLS (by default ~/.cache/acpd-tools), unless it is there already.
#
#   interop/install.sh          Node 22, the official clients, the linters, qwen and claude
#   interop/install.sh --all    also gemini, codex and opencode: about 1.5 GB in all
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=interop/env.sh
. ./env.sh

case ${1-} in
'') wanted=(all some) omit=(--omit=dev) ;;
--all) wanted=(all) omit=(--include=dev) ;;
*) echo "usage: interop/install.sh [--all]" >&2 && exit 2 ;;
esac
mkdir -p "$ACPD_TOOLS/agents"

# The suites are TypeScript, which Node runs as it is from 22.18 on.
if ! node -e 'process.exit(process.features.typescript ? 0 : 1)' 2>/dev/null; then
  command -v micromamba >/dev/null || { echo "Put Node 22.18 or later, or micromamba, on PATH." >&2 && exit 1; }
  rm -rf "$ACPD_TOOLS/node"
  micromamba create --quiet --yes --prefix "$ACPD_TOOLS/node" --channel conda-forge nodejs=22
  hash -r
fi

# Each directory keeps a copy of the list that it was last installed from.
installed=
for set in "${wanted[@]}"; do
  if cmp -s package-lock.json "$ACPD_TOOLS/agents/installed-$set"; then installed=yes; fi
done
if [ -z "$installed" ]; then
  rm -f "$ACPD_TOOLS"/agents/installed-*
  cp package.json package-lock.json "$ACPD_TOOLS/agents"
  (cd "$ACPD_TOOLS/agents" && npm install --no-save --ignore-scripts --no-audit --no-fund "${omit[@]}")
  cp package-lock.json "$ACPD_TOOLS/agents/installed-$set"
fi
ln -sfn "$ACPD_TOOLS/agents/node_modules" node_modules

if ! cmp -s requirements.txt "$ACPD_TOOLS/venv/installed"; then
  [ -x "$ACPD_TOOLS/venv/bin/pip" ] || python3 -m venv "$ACPD_TOOLS/venv"
  "$ACPD_TOOLS/venv/bin/pip" install --quiet --requirement requirements.txt
  cp requirements.txt "$ACPD_TOOLS/venv/installed"
fi
