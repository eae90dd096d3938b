#!/usr/bin/env bash
# The Python side of ./dev. It needs the tools of requirements-dev.txt on the PATH.
set -euo pipefail
cd "$(dirname "$0")"
root=../..

# Writes the protocol's modules under the folder $1.
generate() {
  python -m grpc_tools.protoc --proto_path="$root/proto" --python_out="$1" --pyi_out="$1" \
    "$root"/proto/tensord/v1/*.proto
}

reference() {
  PYTHONPATH=src python reference.py
}

case ${1:-} in
  generate)
    generate src
    reference >"$root/docs/python-reference.md"
    ;;
  lint)
    ruff check "$root"
    ruff format --check "$root"
    mypy
    PYTHONPATH=src lint-imports --no-cache --no-logo
    fresh=$(mktemp -d)
    trap 'rm -rf "$fresh"' EXIT
    generate "$fresh"
    diff --recursive --brief --exclude='__*' "$fresh/tensord/v1" src/tensord/v1 || {
      echo "The generated modules are stale: run client/python/check.sh generate" >&2
      exit 1
    }
    reference | diff - "$root/docs/python-reference.md" || {
      echo "docs/python-reference.md is stale: run client/python/check.sh generate" >&2
      exit 1
    }
    ;;
  test)
    shift
    python -m pytest --quiet "$@"
    ;;
  *)
    echo "usage: $0 generate | lint | test [PYTEST_ARGUMENT...]" >&2
    exit 2
    ;;
esac
