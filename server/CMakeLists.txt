add_subdirectory(host)
add_subdirectory(auth)
add_subdirectory(metrics)
add_subdirectory(transport)
add_subdirectory(persistence)
add_subdirectory(sessions)
add_subdirectory(cluster)
add_subdirectory(secrets)
add_subdirectory(scheduler)
add_subdirectory(grpc)
add_subdirectory(daemon)

tensord_program(tensord main.cc
  tensord_daemon tensord_secrets
  absl::flags_parse absl::log_flags absl::log_globals absl::log_initialize)
install(TARGETS tensord)
