#!/usr/bin/env bash
# Stores a matrix, searches it, updates a row and searches again.
set -euo pipefail

call() { grpcurl -plaintext -d "$2" "${TENSORD_ADDRESS:-127.0.0.1:7070}" "tensord.v1.TensorService/$1"; }
handle=$(call OpenSession '{}' | sed -n 's/.*"handle": "\(.*\)".*/\1/p')
execute() { call Execute '{"handle": "'"$handle"'", "encoding": "ENCODING_NUMBERS", "program": '"$1"'}'; }

print_best_rows() {
  execute '{
    "inputs": {"query": {"dtype": "DTYPE_F32", "shape": [2], "floats": '"$1"'}},
    "steps": [
      {"matmul": {}, "inputs": [{"stored": "docs"}, {"local": "query"}], "outputs": ["scores"]},
      {"top_k": {"k": {"value": 2}}, "inputs": [{"local": "scores"}], "outputs": ["", "rows"]}
    ],
    "fetch": ["rows"]
  }' | tr -d ' \n"' | sed 's/.*ints:\[\([0-9]*\),\([0-9]*\).*/best rows: \1, \2\n/'
}

execute '{
  "inputs": {"m": {"dtype": "DTYPE_F32", "shape": [3, 2], "floats": [1, 0, 0, 1, 0.6, 0.8]}},
  "store": [{"name": "docs", "local": "m"}]
}' >/dev/null
print_best_rows '[0, 1]'

execute '{
  "inputs": {"row": {"dtype": "DTYPE_F32", "shape": [2], "floats": [0, 2]}},
  "steps": [{
    "write": {"subscripts": [{"at": {"value": 0}}]},
    "inputs": [{"stored": "docs"}, {"local": "row"}],
    "outputs": ["updated"]
  }],
  "store": [{"name": "docs", "local": "updated"}]
}' >/dev/null
print_best_rows '[0, 1]'
call CloseSession '{"handle": "'"$handle"'"}' >/dev/null
