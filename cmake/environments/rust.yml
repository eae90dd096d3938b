# For a machine without a recent Rust, Clippy and rustfmt.
name: tensord-rust
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rust >=1.95,<2
