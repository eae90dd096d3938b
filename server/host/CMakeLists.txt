tensord_library(tensord_host absl::cleanup absl::status_macros absl::statusor absl::strings absl::synchronization absl::time)
