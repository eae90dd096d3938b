tensord_library(tensord_cluster
  tensord_auth tensord_sessions absl::log CURL::libcurl gRPC::grpc++ nlohmann_json::nlohmann_json
  OpenSSL::Crypto)
