# shellcheck shell=bash
# Gives an editor a scratch HOME whose acpd.toml names the scripted agent, a project and a terminal.
# The script that sources this sets EDITOR_PROGRAM and PLUGINS first.
set -u
repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && pwd)
# shellcheck source=interop/env.sh
. "$repository/interop/env.sh"
# shellcheck source=interop/editors/terminal/plugins.sh
. "$repository/interop/editors/terminal/plugins.sh"
PATH=$PATH:/usr/sbin:/sbin

if [[ -z ${EDITOR_SCRATCH-} ]]; then
  for program in "$EDITOR_PROGRAM" git ip jq tmux unshare; do
    command -v "$program" >/dev/null || { echo "Put $program on PATH." >&2 && exit 2; }
  done
  [[ -n ${ACPD_BIN_DIR-} ]] || (cd "$repository" && cargo build --locked --workspace --bins) || exit 2
  EDITOR_SCRATCH=$(mktemp -d) || exit 2
  trap 'rm -rf "$EDITOR_SCRATCH"' EXIT
  mkdir "$EDITOR_SCRATCH"/{agent,bin,home,plugins,project}
  for program in acpd script-agent; do
    found=$(realpath -e "${ACPD_BIN_DIR:-$repository/target/debug}/$program") || exit 2
    ln -s "$found" "$EDITOR_SCRATCH/bin/$program"
  done
  for plugin in "${PLUGINS[@]}"; do
    found=$(plugin_directory "$plugin") || exit 2
    ln -s "$found" "$EDITOR_SCRATCH/plugins/$plugin"
  done
  # The rest has only a loopback of its own, and all its processes end with it.
  EDITOR_SCRATCH=$EDITOR_SCRATCH unshare --map-root-user --net --pid --fork --kill-child --mount-proc bash "$0"
  exit
fi

SCRATCH=$EDITOR_SCRATCH
trap 'exit 1' INT TERM
ip link set lo up || exit 2
unset TMUX SCRIPT_AGENT "${!XDG_@}" "${!ACPD_@}"
export HOME=$SCRATCH/home TMPDIR=$SCRATCH PATH=$SCRATCH/bin:$PATH LANG=C.UTF-8 TERM=xterm-256color
mkdir -p "$HOME/.config/acpd"
printf '[agents.script]\ncommand = ["script-agent", "%s"]\n' "$SCRATCH/agent" >"$HOME/.config/acpd/acpd.toml"
cd "$SCRATCH/project" && git init --quiet || exit 2

tmux() { command tmux -S "$SCRATCH/tmux" "$@"; }
tmux start-server \; set-option -s exit-empty off

launch() { tmux new-session -d -s editor -x 200 -y 200 "$EDITOR_PROGRAM" "$@"; }
keys() { tmux send-keys -t editor "$@"; }
screen() { tmux capture-pane -pJ -t editor; }
shows() { screen | grep -qE -- "$1"; }
hides() { ! shows "$1"; }
shows_once() { [[ $(screen | grep -oE -- "$1" | wc -l) == 1 ]]; }
has_quit() { ! tmux has-session -t editor 2>/dev/null; }

# Prints the manual's code in a language, so that what is tested is what people copy.
snippet() { awk -v fence="\`\`\`$1" '/^```/ { inside = $0 == fence; next } inside' "$repository/docs/editors.md"; }
