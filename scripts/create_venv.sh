#!/usr/bin/env bash
# Create .venv with the Python of .python-version, whichever version `python3` is.
# PYTHON names an interpreter to use, and CONDA a conda tool. Without either, the PATH is searched,
# and then uv, which can download an interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(<.python-version)

has_required_version() {
    [[ $("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null) == "$version" ]]
}

exit_with_error() {
    echo "error: $1" >&2
    exit 1
}

if [[ -e .venv/bin/python ]]; then
    has_required_version .venv/bin/python ||
        exit_with_error "simkit needs Python $version, but .venv has another: remove .venv and run make again"
elif [[ ${PYTHON:-} ]]; then
    has_required_version "$PYTHON" || exit_with_error "PYTHON=$PYTHON is not Python $version"
    "$PYTHON" -m venv .venv
elif [[ ${CONDA:-} ]]; then
    "$CONDA" env create --quiet --yes --prefix ./.venv --file environment.yml
else
    while read -r python; do
        if has_required_version "$python"; then exec "$python" -m venv .venv; fi
    done < <(type -aP python3 "python$version")
    command -v uv >/dev/null ||
        exit_with_error "simkit needs Python $version: install it, or run 'pip install uv' and make will fetch it"
    uv venv --quiet --seed --python "$version" .venv
fi
