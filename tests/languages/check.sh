#!/usr/bin/env bash
# The side of ./dev for the Go, Java, Node and Rust clients. Each has a steps.sh beside its
# runner, which defines LANGUAGE_COMMAND for each command that applies.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
here=$root/tests/languages
# shellcheck source=cmake/toolchain.sh
source cmake/toolchain.sh

usage() {
  cat <<'TEXT'
usage: tests/languages/check.sh COMMAND [LANGUAGE...] [-- PYTEST_ARGUMENT...]

  generate  rewrite the committed stubs
  format    fix the format
  lint      check format, style and types, the committed stubs, and the protocol's compatibility
  package   run the unit tests, make the release's packages, and use them from empty projects
  cases     run the shared cases, with the projects that `package` left and a built server
  test      package, then cases
  baseline  record the protocol as it is, for later changes to be checked against

The languages are cpp, python, go, java, node and rust; by default all.
TEXT
}

# Runs the step $1 of each language that has it, in that client's folder.
each_language() {
  for language in "${languages[@]}"; do
    declare -F "${language}_$1" >/dev/null || continue
    echo "dev: $1 $language" >&2
    (
      cd "client/$language"
      "${language}_$1"
    )
  done
}

# Enters a new, empty folder outside the checkout, for the language's example and runner.
new_project() {
  rm -rf "${projects:?}/$1"
  mkdir "$projects/$1"
  cd "$projects/$1"
}

# Makes the release's package of the kind $1 in dist/ here, for a repository that cannot exist.
release() {
  "$toolchain/bin/python" "$root/deploy/package.py" --repository=git.example/Acme/tensord "$1" >/dev/null
}

# Prints the block of code in the language $1, from the README on the standard input.
readme_example() {
  sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`/!p}"
}

run_cases() {
  use_python client/python/requirements-dev.txt
  TENSORD_BINARY=${TENSORD_BINARY:-$root/build/release/bin/tensord} TENSORD_PROJECTS=$projects \
    TENSORD_LANGUAGES=${languages[*]} PYTHONPATH=$root/client/python/src \
    python -m pytest --quiet "$here" "$@"
}

command=${1:-}
shift || true
languages=()
while (($#)) && [[ $1 != -- ]]; do
  [[ $1 =~ ^(cpp|python|go|java|node|rust)$ ]] || command=
  languages+=("$1")
  shift
done
shift || true
((${#languages[@]})) || languages=(cpp python go java node rust)
if [[ ! $command =~ ^(generate|format|lint|package|cases|test|baseline)$ ]]; then
  usage >&2
  exit 2
fi

use_toolchain
# Clones share the projects' folder, so that Cargo's one target folder does not grow with each run.
projects=$cache/projects
mkdir -p "$projects"
exec 7>"$projects.lock"
flock 7
for language in "${languages[@]}"; do
  [[ -f $here/$language/steps.sh ]] || continue
  # shellcheck source=/dev/null
  source "$here/$language/steps.sh"
  "use_$language"
done

case $command in
  generate | format | package) each_language "$command" ;;
  lint)
    buf breaking proto --against proto/baseline.binpb
    each_language lint
    ;;
  cases) run_cases "$@" ;;
  test)
    each_language package
    run_cases "$@"
    ;;
  baseline) buf build proto --exclude-source-info --output proto/baseline.binpb ;;
esac
