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
