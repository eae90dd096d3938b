tensord_library(tensord_persistence tensord_runtime absl::crc32c absl::flat_hash_set SQLite3::SQLite3)
