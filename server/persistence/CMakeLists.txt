tensord_proto_library(tensord_dump_proto cpp .pb
  PROTOS dump.proto
  LIBRARIES protobuf::libprotobuf)
add_dependencies(tensord_generated tensord_dump_proto)

tensord_library(tensord_persistence
  tensord_dump_proto tensord_program absl::crc32c absl::flat_hash_set SQLite3::SQLite3)
