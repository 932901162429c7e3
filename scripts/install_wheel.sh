#!/usr/bin/env bash
# Builds the wheel and installs it in FOLDER/venv, with any other PACKAGES, resolving every dependency afresh.
# Usage: install_wheel.sh FOLDER [PACKAGES...]
#
# The Python is the newest that conda-forge offers. For some months after its release a dependency may have no build
# for it, and then no user can install hardbank there either. The script says so, and takes the version before.
set -euo pipefail
uv=${UV:-uv}
mkdir -p "$1"
folder=$(cd "$1" && pwd)
shift

rm -rf "$folder/dist"
"$uv" build --quiet --wheel --out-dir "$folder/dist"

install_on() {
  rm -rf "$folder/python" "$folder/venv"
  micromamba create --yes --quiet --prefix "$folder/python" --channel conda-forge "$1" || exit
  version=$("$folder/python/bin/python" -c 'import sys; print(*sys.version_info[:2], sep=".")') || exit
  "$uv" venv --quiet --python "$folder/python/bin/python" "$folder/venv" || exit
  shift
  "$uv" pip install --quiet --upgrade --python "$folder/venv" "$folder"/dist/*.whl "$@" 2>&1 | tee "$folder/install.log"
}

if ! install_on python "$@"; then
  grep --quiet "Python ABI tag" "$folder/install.log"
  echo "WARNING: hardbank cannot be installed on Python $version yet, for the reason above." >&2
  install_on "python<$version.0a0" "$@"
fi
echo "Installed on Python $version."
