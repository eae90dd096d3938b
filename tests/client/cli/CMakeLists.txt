tensord_test(tensorctl_test tensord_cli tensord_server_process Parquet::parquet_shared)
add_dependencies(tensorctl_test tensord tensorctl)

add_test(NAME demo_test COMMAND ${PROJECT_SOURCE_DIR}/examples/digits/demo.sh)
set_tests_properties(demo_test PROPERTIES
  ENVIRONMENT "TENSORD_BINARY=$<TARGET_FILE:tensord>;TENSORCTL_BINARY=$<TARGET_FILE:tensorctl>"
  PASS_REGULAR_EXPRESSION "kernel: [^\n]*matmul.*compute time: .*instruction set: .*accuracy: 281 of 297")
