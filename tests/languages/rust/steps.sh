# shellcheck shell=bash disable=SC2154  # ../check.sh sources this, and sets the variables.

rust_toolchain() {
  { has_version 1.88 cargo --version && has_version 0.1 cargo clippy --version &&
    has_version 1.0 rustfmt --version; } || use_programs cmake/environments/rust.yml
  # Rust links with cc, and ring has some C.
  command -v cc >/dev/null || export CC=clang RUSTFLAGS=-Clinker=clang
  export CARGO_TARGET_DIR=$cache/cargo CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0
}

rust_format() {
  cargo fmt -- --config-path rustfmt.toml "$@"
}

rust_lint() {
  rust_format --check
  cargo clippy --quiet --locked --all-targets -- --deny warnings
}

rust_package() {
  cargo test --quiet --locked --lib
  rm -rf "$CARGO_TARGET_DIR/package"
  cargo package --quiet --locked --allow-dirty --no-verify
  new_project rust
  cargo init --quiet --name example --vcs none
  mkdir tensord src/bin bin
  # Without --touch, every file has the same date and Cargo would see no change.
  tar --extract --touch --strip-components=1 --directory tensord \
    --file "$CARGO_TARGET_DIR"/package/tensord-*.crate
  rm src/main.rs
  cp "$root/examples/rust/search.rs" "$here/rust/runner.rs" src/bin
  cp tensord/Cargo.lock . # The same versions are already compiled.
  cargo add --quiet --path tensord
  cargo add --quiet tokio@1 --features macros,rt
  cargo add --quiet prost@0.14 # For the runner.
  cargo build --quiet
  cp "$CARGO_TARGET_DIR"/debug/{search,runner} bin
}
