tensord_library(tensord_daemon tensord_rpc absl::flags absl::log_globals absl::log_sink_registry)
