# shellcheck shell=bash disable=SC2154  # ../check.sh sources this, and sets the variables.

go_toolchain() {
  has_version 1.26 go version || use_programs cmake/environments/go.yml
  go_programs=("$root/examples/go/search.go" "$here/go/runner.go")
}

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
  cp "${go_programs[@]}" .
  go mod init example
  go mod edit -replace "tensord=$root/client/go"
  go mod tidy
  go build -o bin/search search.go
  go build -o bin/runner runner.go
}
