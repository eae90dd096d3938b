tensord_test(end_to_end_test tensord_grpc tensord_server_process absl::check absl::crc32c)
add_dependencies(end_to_end_test tensord)
