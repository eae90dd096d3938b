tensord_program(op_reference main.cc tensord_language)

# Generated code lacks the protocol's comments.
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/tensord/v1/*.proto)
add_custom_command(
  OUTPUT ops.md
  BYPRODUCTS descriptors.binpb
  COMMAND protobuf::protoc --descriptor_set_out=descriptors.binpb --include_imports
          --include_source_info -I ${PROJECT_SOURCE_DIR}/proto tensord/v1/program.proto
  COMMAND op_reference < descriptors.binpb > ops.md
  DEPENDS op_reference ${protos})
add_custom_target(op_reference_page ALL DEPENDS ops.md)

# If it fails, run `./dev generate`.
add_test(NAME op_reference_is_current_test
  COMMAND diff ${PROJECT_SOURCE_DIR}/docs/ops.md ${CMAKE_CURRENT_BINARY_DIR}/ops.md)
