#!/usr/bin/env bash
# Classifies handwritten digits by their nearest neighbour, on a server of its own.
set -euo pipefail
tensord=${TENSORD_BINARY:-tensord}
tensorctl=${TENSORCTL_BINARY:-tensorctl}
data=$(dirname "$0")/digits.csv

exec 3< <(exec "$tensord" --listen=127.0.0.1:0)
server=$!
trap 'kill "$server" && wait "$server" || true' EXIT
read -r announcement <&3
echo "$announcement"
export TENSORD_ADDRESS=${announcement##* } TENSORD_SESSION=digits

"$tensorctl" put images "$data" --columns=0:64 --dtype=f32
"$tensorctl" put labels "$data" --columns=64

# |a - b|^2 is |a|^2 - 2 a.b + |b|^2, and |a|^2 is the same for every neighbour b.
program='
_known, _unknown = images[:1500], images[1500:]
_distances = sum(_known * _known, axis=1) - 2 * (_unknown @ _known.T)
predicted = labels[argmin(_distances, axis=1)]
count_nonzero(predicted == labels[1500:])
'
echo "$program"
{ correct=$("$tensorctl" eval --explain "$program" 2>&4); } 4>&1
"$tensorctl" info | sed -n 's/^instruction set */instruction set: /p'
echo "accuracy: $correct of 297 ($(awk "BEGIN { printf \"%.1f\", $correct / 2.97 }")%)"
