# shellcheck shell=bash
# The toolchain behind ./dev. It lives in the user's cache folder, under a hash of
# the file that describes it, so that clones share it and a change gets a new one.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tensord

digest() {
  sha256sum "$1" | cut -c 1-12
}

# Prints the path of a conda-compatible installer, downloading one if need be.
find_installer() {
  command -v micromamba mamba conda "$cache/micromamba" | head -n 1 | grep . && return
  local platform url
  case $(uname -m) in
    x86_64) platform=linux-64 ;;
    *) platform=linux-$(uname -m) ;;
  esac
  url=https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform
  echo "dev: downloading micromamba" >&2
  curl --fail --silent --show-error --location --output "$cache/micromamba.part" "$url" || return
  echo "$(curl --fail --silent --show-error --location "$url.sha256" | cut -c 1-64)  $cache/micromamba.part" |
    sha256sum --check --quiet >&2 || return
  chmod +x "$cache/micromamba.part"
  mv "$cache/micromamba.part" "$cache/micromamba"
  echo "$cache/micromamba"
}

# Runs a command that fills the folder $1, unless an earlier run finished.
install_once() {
  local folder=$1
  shift
  mkdir -p "$cache"
  (
    flock 9
    [[ -f $folder/.complete ]] && exit
    echo "dev: installing $folder" >&2
    rm -rf "$folder"
    "$@" >&2
    touch "$folder/.complete"
  ) 9>"$folder.lock"
}

install_programs() {
  local installer
  installer=$(find_installer)
  "$installer" env create --quiet --yes --prefix "$1" --file "$2"
}

install_python() {
  "$toolchain/bin/python" -m venv "$1"
  "$1/bin/pip" install --quiet --requirement "$2"
}

# Puts the programs that the conda environment file $1 lists on the PATH, and
# leaves their folder in $programs.
use_programs() {
  programs=$cache/toolchain-$(digest "$1")
  install_once "$programs" install_programs "$programs" "$1"
  export PATH=$programs/bin:$PATH
}

# Puts the compiler, the libraries and the linters in reach.
use_toolchain() {
  use_programs environment.yml
  toolchain=$programs
  export CMAKE_PREFIX_PATH=$toolchain
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$PWD
  export CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_PCH_EXTSUM=1
  # A build tree remembers the toolchain that configured it.
  local tree
  for tree in build/{release,asan,tsan}; do
    grep -qsF "$toolchain/" "$tree/CMakeCache.txt" || rm -rf "$tree"
  done
}

# Activates a virtual environment that holds the requirements in the file $1.
use_python() {
  local environment
  environment=$cache/python-$(digest "$1")
  install_once "$environment" install_python "$environment" "$1"
  export PATH=$environment/bin:$PATH
}

# Succeeds if the first version number that a command prints is $1 or later.
has_version() {
  local least=$1 found
  shift
  found=$("$@" 2>/dev/null | grep -oE '[0-9]+\.[0-9]+(\.[0-9]+)?' | sed -n 1p) &&
    printf '%s\n' "$least" "$found" | sort --version-sort --check=quiet
}

# Each of these puts a client's toolchain in reach: the machine's own, if that is recent enough.
use_go() {
  has_version 1.26 go version || use_programs cmake/environments/go.yml
}

use_java() {
  if ! has_version 17 javac -version || ! has_version 3.8 mvn --batch-mode --version; then
    use_programs cmake/environments/java.yml
    export JAVA_HOME=$programs/lib/jvm
  fi
  local options=(
    -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dmaven.compiler.failOnWarning=true
    # --quiet would also hide what Checkstyle and javac warn of.
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn
    # A repository of its own keeps the tests' artifact out of the user's.
    "-Dmaven.repo.local=$cache/maven")
  export MAVEN_OPTS="${options[*]} ${MAVEN_OPTS:-}"
}

use_node() {
  { has_version 20.5 node --version && has_version 9.0 npm --version; } ||
    use_programs cmake/environments/node.yml
  export npm_config_loglevel=error npm_config_audit=false npm_config_fund=false
}

use_rust() {
  { has_version 1.88 cargo --version && has_version 0.1 cargo clippy --version &&
    has_version 1.0 rustfmt --version; } || use_programs cmake/environments/rust.yml
  # Rust links with cc, and ring has some C.
  command -v cc >/dev/null || export CC=clang RUSTFLAGS=-Clinker=clang
  export CARGO_TARGET_DIR=$cache/cargo CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0
}
