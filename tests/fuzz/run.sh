#!/usr/bin/env bash
# usage: run.sh BUILD_FOLDER SECONDS [TARGET...]
#
# Fuzzes each target for so long; with 0, runs only its seeds. What it has learnt
# stays in BUILD_FOLDER/fuzz for the next run, as does any input that shows a fault.
set -euo pipefail
build=$(realpath "$1")
seconds=$2
shift 2
cd "$(dirname "$0")/../.."

declare -A fuzzers
for fuzzer in "$build"/bin/*_fuzzer; do
  for target in $("$fuzzer"); do fuzzers[$target]=$fuzzer; done
done
((${#fuzzers[@]})) || { echo "$build has no fuzzers" >&2 && exit 1; }
(($#)) || set -- "${!fuzzers[@]}"

fuzz() {
  local fuzzer=$1 target=$2 folder=$build/fuzz/$2
  local arguments=(-max_total_time="$seconds" "$folder/corpus")
  ((seconds > 0)) || arguments=(-runs=0)
  mkdir -p "$folder/corpus"
  # Leaks are looked for at the exit.
  if "$fuzzer" --target="$target" --seeds="$folder/seeds" -max_len=16384 -len_control=20 -timeout=120 \
    -print_funcs=0 -detect_leaks=0 -artifact_prefix="$folder/" "${arguments[@]}" "$folder/seeds" >"$folder/log" 2>&1; then
    awk -v target="$target" '$2 == "DONE" { print target ":", substr($1, 2), "inputs,", $4, "edges" }' "$folder/log"
  else
    grep -v '^#[0-9]' "$folder/log" | tail -n 100
    echo "$target: a fault; \`$fuzzer --target=$target FILE\` repeats it"
    return 1
  fi
}

export -f fuzz
export build seconds
for target; do
  printf '%s\0' "${fuzzers[$target]:?is not one of ${!fuzzers[*]}}" "$target"
done | xargs -0 -r -n 2 -P "${TENSORD_JOBS:-$(nproc)}" bash -c 'fuzz "$@"' fuzz
