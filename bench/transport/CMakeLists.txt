if(NOT TARGET tensord_server_process)
  return()  # It is built with the tests.
endif()

tensord_program(bare_server bare_server.cc tensord_grpc)
tensord_program(transport_bench "bulk.cc;forwarding.cc;main.cc;report.cc;requests.cc"
  tensord_client tensord_rpc tensord_server_process absl::check absl::str_format)
add_dependencies(transport_bench bare_server tensord)
add_dependencies(benchmarks transport_bench)
