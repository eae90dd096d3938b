tensord_proto_library(tensord_health_proto cpp .pb
  PROTOS health.proto
  LIBRARIES protobuf::libprotobuf)
add_dependencies(tensord_generated tensord_health_proto)

tensord_library(tensord_rpc
  tensord_auth tensord_cluster tensord_grpc tensord_health_proto tensord_metrics tensord_program
  tensord_store absl::crc32c absl::node_hash_map gRPC::grpc++_reflection)
target_compile_definitions(tensord_rpc PUBLIC TENSORD_VERSION="${PROJECT_VERSION}")
