# Go's linter, ready built.
name: tensord-staticcheck
channels:
  - conda-forge
  - nodefaults
dependencies:
  - staticcheck >=2026.1,<2027
