tensord_library(tensord_server_process absl::statusor absl::strings)
