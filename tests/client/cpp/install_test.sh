#!/usr/bin/env bash
# Installs the library, builds the example against it outside the checkout, and runs it.
set -euo pipefail
cmake=$1 build=$2 compiler=$3 tensord=$4
scratch=$(mktemp -d)
exec 3< <(exec "$tensord" --listen=127.0.0.1:0)
server=$!
trap 'kill "$server"; rm -rf "$scratch"' EXIT

"$cmake" --install "$build" --component library --prefix "$scratch/prefix"
cp -r examples/cpp "$scratch/project"
"$cmake" -S "$scratch/project" -B "$scratch/build" -G Ninja \
  -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_PREFIX_PATH="$scratch/prefix"
"$cmake" --build "$scratch/build"

read -r announcement <&3
"$scratch/build/search" "${announcement##* }" | diff - <(printf 'best %s\n' 'rows: 1, 2' 'rows: 0, 1' 'titles: Bowl, Mug')
