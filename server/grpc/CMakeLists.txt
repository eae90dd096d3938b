tensord_proto_library(tensord_health_proto cpp .pb
  PROTOS health.proto
  LIBRARIES protobuf::libprotobuf)
tensord_proto_library(tensord_health_grpc grpc .grpc.pb
  PROTOS health.proto
  FLAGS --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
  LIBRARIES tensord_health_proto gRPC::grpc++)
add_dependencies(tensord_generated tensord_health_grpc)

tensord_library(tensord_rpc
  tensord_auth tensord_cluster tensord_grpc tensord_health_grpc tensord_language tensord_metrics
  tensord_scheduler tensord_sessions tensord_transport absl::crc32c absl::node_hash_map gRPC::grpc++_reflection)
target_compile_definitions(tensord_rpc PUBLIC TENSORD_VERSION="${PROJECT_VERSION}")
