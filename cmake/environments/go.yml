# For a machine without a recent Go.
name: tensord-go
channels:
  - conda-forge
  - nodefaults
dependencies:
  - go-nocgo >=1.26,<1.27
