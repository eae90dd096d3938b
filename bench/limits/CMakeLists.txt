tensord_program(limits_bench main.cc tensord_kernels)
add_dependencies(benchmarks limits_bench)
