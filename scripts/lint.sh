#!/usr/bin/env bash
# usage: scripts/lint.sh [FILE or FOLDER...]
# Runs clang-format, the include check, ruff, mypy and clang-tidy over those files, or over the whole project.
set -euo pipefail
paths=()
for path in "$@"; do paths+=("$(realpath -e "$path")"); done
source "$(dirname "$0")/common.sh"

install_packages git clang-format-19 clang-tidy-19
configure_python
build npuc_schema >/dev/null  # clang-tidy needs the generated header, and the current list of files
exec "$venv/bin/python" -m scripts.lint "${paths[@]}"
