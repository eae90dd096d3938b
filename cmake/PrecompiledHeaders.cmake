# Parsing the standard library, Abseil, protobuf and gRPC takes most of the time
# that a file needs to compile or to lint, so it is done once for each layer.

set(base_headers
  <algorithm> <array> <atomic> <bit> <chrono> <cmath> <complex> <functional> <map> <memory>
  <numbers> <numeric> <optional> <string> <thread> <variant> <vector>
  <absl/container/flat_hash_map.h> <absl/container/inlined_vector.h>
  <absl/functional/any_invocable.h> <absl/functional/function_ref.h> <absl/log/check.h>
  <absl/status/status_macros.h> <absl/status/statusor.h> <absl/strings/cord.h>
  <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/strings/str_join.h>
  <absl/strings/str_split.h> <absl/synchronization/mutex.h> <absl/time/time.h>)
set(proto_headers ${base_headers} <google/protobuf/descriptor.h> <tensord/v1/program.pb.h>)
set(grpc_headers ${proto_headers} <filesystem> <grpcpp/grpcpp.h> <tensord/v1/service.grpc.pb.h>)
set(test_headers ${grpc_headers} <random> <gmock/gmock.h> <gtest/gtest.h>)

function(tensord_precompile layer)
  set(target tensord_${layer}_headers)
  file(CONFIGURE OUTPUT ${target}.cc CONTENT "")
  add_library(${target} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${target}.cc)
  target_link_libraries(${target} PUBLIC ${ARGN})
  target_precompile_headers(${target} PRIVATE ${${layer}_headers})
  tensord_compile_options(${target})
  add_dependencies(tensord_generated ${target})

  # A precompiled header holds the path of its build tree, and is of no use in another.
  # So ccache never keeps the header itself, and hashes a summary in its place, by which
  # another clone still finds its objects in the cache.
  set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER "")
  file(GLOB protos ${PROJECT_SOURCE_DIR}/proto/tensord/v1/*.proto)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${protos})
  if(layer STREQUAL proto)
    list(FILTER protos EXCLUDE REGEX "/service\\.proto$")
  endif()
  set(identity "${${layer}_headers} ${absl_DIR} ${Protobuf_VERSION} ${gRPC_VERSION}")
  if(NOT layer STREQUAL base)
    foreach(proto IN LISTS protos)
      file(READ ${proto} text)
      string(REGEX REPLACE " *//[^\n]*\n" "" text "${text}")  # Comments change no object.
      string(SHA256 digest "${text}")
      string(APPEND identity " ${digest}")
    endforeach()
  endif()
  file(CONFIGURE OUTPUT CMakeFiles/${target}.dir/cmake_pch.hxx.pch.sum CONTENT "${identity}")
endfunction()

tensord_precompile(base absl::base)
tensord_precompile(proto tensord_proto)
tensord_precompile(grpc tensord_grpc)
if(TENSORD_BUILD_TESTS)
  tensord_precompile(test tensord_grpc GTest::gmock)
  target_compile_options(tensord_test_headers PRIVATE -O0)
endif()
