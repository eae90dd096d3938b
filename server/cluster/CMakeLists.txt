tensord_library(tensord_cluster
  tensord_sessions absl::log CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto)
