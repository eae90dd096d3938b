if(NOT TARGET tensord_server_process)
  return()  # It is built with the tests.
endif()

# Without tensord_kernels, which would stop OpenBLAS's own threads.
tensord_program(direct_bench
  "bare_add.cc;main.cc;../transport/report.cc;../../core/kernels/primitives/primitive.cc"
  tensord_client tensord_tensor tensord_server_process
  DNNL::dnnl hwy::hwy openblas absl::check absl::str_format)
target_compile_definitions(direct_bench PRIVATE
  $<TARGET_PROPERTY:tensord_kernels,INTERFACE_COMPILE_DEFINITIONS>)
add_dependencies(direct_bench tensord)

tensord_program(kernels_bench
  "convolutions.cc;duel.cc;kernels.cc;products.cc;../transport/report.cc"
  tensord_kernels absl::check absl::str_format)
add_dependencies(benchmarks direct_bench kernels_bench)
