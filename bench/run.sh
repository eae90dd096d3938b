#!/usr/bin/env bash
# What `./dev bench` runs, once the programs are built and the peers installed.
set -euo pipefail
cd "$(dirname "$0")/.."

# Some machines set these for the sake of old OpenBLAS builds. They slow both sides.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
PYTHONPATH=client/python/src exec python -m bench "$@"
