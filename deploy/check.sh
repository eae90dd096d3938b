#!/usr/bin/env bash
# The deployment side of ./dev: the chart, what derives from it, and tests/kubernetes.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=cmake/toolchain.sh
source cmake/toolchain.sh
chart=deploy/helm/tensord
manifests=deploy/kustomize/tensord.yaml

# Prints the plain manifests. An overlay may change the memory limit, so the server reads it from its cgroup.
render() {
  echo "# Generated from $chart by \`./dev generate\`. Do not edit."
  helm template tensord "$chart" --namespace tensord --skip-tests \
    --set image.repository=tensord,auth.existingSecret=tensord-tokens,memoryPercent=0 |
    sed '/^# Source: /d; /managed-by: Helm$/d; /^$/d'
}

use_toolchain
use_programs deploy/environment.yml
case ${1:-} in
  generate)
    render >"$manifests"
    ;;
  lint)
    helm lint --quiet --strict "$chart" --set image.repository=tensord
    render | diff --unified "$manifests" - || {
      echo "$manifests is stale: run ./dev generate" >&2
      exit 1
    }
    use_python tests/kubernetes/requirements.txt
    cd tests/kubernetes && mypy
    ;;
  test)
    shift
    use_python tests/kubernetes/requirements.txt
    cd tests/kubernetes && python -m pytest --quiet "$@"
    ;;
  *)
    echo "usage: $0 generate | lint | test [PYTEST_ARGUMENT...]" >&2
    exit 2
    ;;
esac
