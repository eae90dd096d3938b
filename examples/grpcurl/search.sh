#!/usr/bin/env bash
# Stores a matrix, searches it, updates a row and searches again.
set -euo pipefail

call() { grpcurl -plaintext -d "$2" "${TENSORD_ADDRESS:-127.0.0.1:7070}" "tensord.v1.TensorService/$1"; }
handle=$(call OpenSession '{}' | sed -n 's/.*"handle": "\(.*\)".*/\1/p')
execute() { call Execute '{"handle": "'"$handle"'", "encoding": "ENCODING_NUMBERS", "program": '"$1"'}'; }

print_best_rows() {
  execute '{
    "source": "top_k(docs @ query, 2).indices",
    "inputs": {"query": {"dtype": "DTYPE_F32", "shape": [2], "floats": '"$1"'}}
  }' | tr -d ' \n"' | sed 's/.*ints:\[\([0-9]*\),\([0-9]*\).*/best rows: \1, \2\n/'
}

execute '{"source": "docs = asarray([[1, 0], [0, 1], [0.6, 0.8]], f32)"}' >/dev/null
print_best_rows '[0, 1]'
execute '{"source": "docs[0] = [0, 2]"}' >/dev/null
print_best_rows '[0, 1]'
call CloseSession '{"handle": "'"$handle"'"}' >/dev/null
