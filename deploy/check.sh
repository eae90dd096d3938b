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

# Unpacks Debian 13's HAProxy 3.0 and its libraries into the folder $1, which needs no root.
# conda-forge has no HAProxy, and Debian 12's loses the status of a refused upload.
install_haproxy() {
  local mirror package apt=$1/apt
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p) || {
    echo "dev: this is not Debian: install HAProxy 3.0 or later, and set HAPROXY_ROOT=/"
    return 1
  }
  mkdir -p "$apt"/{lists,archives}/partial
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$apt/sources.list"
  touch "$apt/status"
  local options=(
    --quiet=2 -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" -o "Dir::Cache=$apt"
    -o "Dir::State::Lists=$apt/lists" -o "Dir::State::Status=$apt/status"
    -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=-)
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install --download-only --no-install-recommends haproxy
  for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$1"; done
  rm -r "$apt"
}

# Leaves a folder that has usr/sbin/haproxy in $HAPROXY_ROOT.
use_haproxy() {
  [[ -z ${HAPROXY_ROOT:-} ]] || return 0
  export HAPROXY_ROOT=$cache/haproxy-3.0
  install_once "$HAPROXY_ROOT" install_haproxy "$HAPROXY_ROOT"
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
    use_haproxy
    use_python tests/kubernetes/requirements.txt
    cd tests/kubernetes && python -m pytest --quiet "$@"
    ;;
  *)
    echo "usage: $0 generate | lint | test [PYTEST_ARGUMENT...]" >&2
    exit 2
    ;;
esac
