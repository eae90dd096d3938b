# Generates C++ for `protos` and builds it as the library `name`.
function(tensord_proto_library name language extension)
  cmake_parse_arguments(arg "" "" "PROTOS;FLAGS;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE all_protos CONFIGURE_DEPENDS *.proto)
  set(outputs)
  foreach(proto IN LISTS arg_PROTOS)
    string(REGEX REPLACE "\\.proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${proto})
    list(APPEND outputs ${stem}${extension}.cc ${stem}${extension}.h)
  endforeach()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --${language}_out=${CMAKE_CURRENT_BINARY_DIR} ${arg_FLAGS}
            -I . ${arg_PROTOS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${all_protos})
  add_library(${name} STATIC ${outputs})
  target_link_libraries(${name} PUBLIC ${arg_LIBRARIES})
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
endfunction()

tensord_proto_library(tensord_proto cpp .pb
  PROTOS tensord/v1/tensor.proto tensord/v1/ops.proto tensord/v1/nn.proto
         tensord/v1/table.proto tensord/v1/program.proto tensord/v1/service.proto
         tensord/internal/v1/status.proto
  LIBRARIES protobuf::libprotobuf)

tensord_proto_library(tensord_grpc grpc .grpc.pb
  PROTOS tensord/v1/service.proto
  FLAGS --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
  LIBRARIES tensord_proto gRPC::grpc++ OpenSSL::Crypto)
# Nothing calls that file, so the linker must be told to take it.
target_sources(tensord_grpc PRIVATE keep_openssl.cc)
target_link_options(tensord_grpc INTERFACE LINKER:--undefined=TensordKeepOpenSsl)

# What must exist before clang-tidy can parse the sources.
add_custom_target(tensord_generated DEPENDS tensord_grpc)
