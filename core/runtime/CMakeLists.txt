tensord_library(tensord_runtime
  absl::check absl::cord absl::flat_hash_map absl::inlined_vector absl::log
  absl::status_macros absl::statusor absl::str_format absl::synchronization absl::time)
