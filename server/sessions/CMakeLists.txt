tensord_proto_library(tensord_dump_proto cpp .pb
  PROTOS dump.proto
  LIBRARIES protobuf::libprotobuf)
add_dependencies(tensord_generated tensord_dump_proto)

tensord_library(tensord_sessions tensord_dump_proto tensord_program tensord_persistence)
