"""tensord against its peers. docs/contributing/benchmarks.md gives the method."""
