tensord_library(tensord_cli tensord_client FastFloat::fast_float OpenSSL::Crypto libzip::zip ZLIB::ZLIB
  absl::flat_hash_map absl::str_format)
set_source_files_properties(tensorctl.cc PROPERTIES
  COMPILE_DEFINITIONS TENSORD_VERSION="${PROJECT_VERSION}")

# The functions of `eval` come from the protocol's comments, which generated code lacks.
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/tensord/v1/*.proto)
add_custom_command(
  OUTPUT descriptors.cc
  BYPRODUCTS descriptors.binpb
  COMMAND protobuf::protoc --descriptor_set_out=descriptors.binpb --include_imports
          --include_source_info -I ${PROJECT_SOURCE_DIR}/proto tensord/v1/program.proto
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedDescriptors.cmake
  DEPENDS ${protos} EmbedDescriptors.cmake)
target_sources(tensord_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/descriptors.cc)

tensord_program(tensorctl main.cc tensord_cli absl::log_initialize)
install(TARGETS tensorctl)
