# For a machine without a recent Node.
name: tensord-node
channels:
  - conda-forge
  - nodefaults
dependencies:
  - nodejs >=24,<25
