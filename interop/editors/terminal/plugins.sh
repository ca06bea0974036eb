# shellcheck shell=bash
# The editors' plugins, at the commits that the checks were written for. Some are GPL, so none is kept in the project.

declare -A PINNED=(
  [codecompanion.nvim]='olimorris f1afd02537c68b3dd6e0d41d4adda5ef538e0473'
  [plenary.nvim]='nvim-lua b9fd5226c2f76c951fc8ed5923d85e4de065e509'
  # Version 0.74.3, from a fork of xenodium/agent-shell.
  [agent-shell]='liaowang11 0baa3537be2fa17f7b60fe67a994dc6486ae2ec9'
  [acp.el]='xenodium 4d7d58dc39870e9390e94617e13d7ada175d7945'
  [shell-maker]='xenodium ab4f8ebaf4ef7a7db4762c5d5075baea580044ba'
)

# Prints the directory of a plugin: the one in $EDITOR_PLUGINS, or else a clone in $ACPD_TOOLS.
plugin_directory() {
  local name=$1 owner commit clone
  [[ -z ${EDITOR_PLUGINS-} ]] || { realpath -e "$EDITOR_PLUGINS/$name"; return; }
  read -r owner commit <<<"${PINNED[$name]}"
  clone=$ACPD_TOOLS/plugins/$name
  git init --quiet "$clone" || return
  git -C "$clone" cat-file -e "$commit" 2>/dev/null ||
    git -C "$clone" fetch --quiet --depth 1 "https://github.com/$owner/$name" "$commit" || return
  git -C "$clone" checkout --quiet --detach "$commit" && realpath "$clone"
}
