add_library(tensorctl_arrow MODULE ${arrow_sources})
tensord_compile_options(tensorctl_arrow)
target_include_directories(tensorctl_arrow PRIVATE
  $<TARGET_PROPERTY:tensord_client,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(tensorctl_arrow PRIVATE Parquet::parquet_shared nlohmann_json::nlohmann_json
  absl::int128 absl::statusor absl::strings absl::time)
add_dependencies(tensorctl_arrow tensord_proto)
install(TARGETS tensorctl_arrow LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
