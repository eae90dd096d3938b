# shellcheck shell=bash disable=SC2154  # ../check.sh sources this, and sets the variables.

go_programs=("$root"/examples/go/{search,catalogue}.go "$here/go/runner.go")

go_generate() {
  go generate
}

go_format() {
  gofmt -w . "${go_programs[@]}"
}

go_lint() {
  diff /dev/null <(gofmt -d . "${go_programs[@]}")
  go mod tidy -diff
  use_programs "$here/go/lint-environment.yml"
  for target in ./... "${go_programs[@]}"; do
    go vet "$target"
    staticcheck "$target"
  done
  rm -rf "$projects/go-stubs"
  buf generate --output "$projects/go-stubs"
  diff --recursive --brief "$projects/go-stubs/tensordpb" tensordpb || {
    echo "The Go stubs are stale: run ./dev generate" >&2
    return 1
  }
}

go_package() {
  go test .
  new_project go
  release go
  local module=git.example/Acme/tensord/client/go modules
  # Go takes a version never to change, so it must forget what an earlier run fetched.
  modules=$(go env GOMODCACHE)
  rm -rf "$modules"/{,cache/download/}git.example
  export GODEBUG=goindex=0 # The build cache has a list of its files too.
  # The tests above fetched the dependencies, so no proxy need be asked about this module.
  export GOPROXY=file://$PWD/dist/go,file://$modules/cache/download GOSUMDB=off
  go mod init example
  go get -modcacherw "$module"
  readme_example go <"$(go list -m -f '{{.Dir}}' "$module")/README.md" >search.go
  local program
  for program in "$root/examples/go/catalogue.go" "$here/go/runner.go"; do
    sed -E "s#^(\s(pb )?)\"tensord(/tensordpb)?\"\$#\1\"$module\3\"#" "$program" >"${program##*/}"
  done
  for program in search catalogue runner; do go build -o "bin/$program" "$program.go"; done
}
