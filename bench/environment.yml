# Programs that only the benchmark needs.
name: tensord-bench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - redis-server >=7
