# shellcheck shell=bash
# Source this from bash. It installs the pinned npm tools if needed and puts forge, anvil and cast on PATH.
# These are the native binaries: the launchers in node_modules/.bin exit 0 even when the tool fails.

foundry_env() {
    local root dir
    root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd) || return
    if ! cmp -s "$root/package-lock.json" "$root/node_modules/.installed-lock"; then
        (cd "$root" && npm ci --ignore-scripts >&2 && cp package-lock.json node_modules/.installed-lock) || return
    fi
    for dir in "$root"/node_modules/@foundry-rs/*-*-*/bin; do
        PATH="$dir:$PATH"
    done
    export PATH FOUNDRY_SOLC="$root/scripts/solc.cjs"
}

foundry_env
