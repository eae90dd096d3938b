# shellcheck shell=bash disable=SC2154  # ../check.sh sources this, and sets the variables.

rust_format() {
  cargo fmt -- --config-path rustfmt.toml "$@"
}

rust_lint() {
  rust_format --check
  cargo clippy --quiet --locked --all-targets -- --deny warnings
}

rust_package() {
  cargo test --quiet --locked --lib
  cargo test --quiet --locked --doc
  new_project rust
  release crate
  cargo init --quiet --name example --vcs none
  mkdir tensord src/bin bin
  # Without --touch, every file has the same date and Cargo would see no change.
  tar --extract --touch --strip-components=1 --directory tensord --file dist/cargo/tensord-*.crate
  rm src/main.rs
  readme_example rust <tensord/README.md >src/bin/search.rs
  cp "$here/rust/runner.rs" src/bin
  cp tensord/Cargo.lock . # The same versions are already compiled.
  cargo add --quiet --path tensord
  cargo add --quiet tokio@1 --features macros,rt
  cargo add --quiet prost@0.14 # For the runner.
  cargo build --quiet
  cp "$CARGO_TARGET_DIR"/debug/{search,runner} bin
}
