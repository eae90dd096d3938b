# What TENSORD_SANITIZER adds to a build with Clang.
#
# Only the files that a sanitizer is there for are instrumented. The others, such as
# generated code, are compiled exactly as in the release build, so ccache has them.

set(TENSORD_SANITIZER "" CACHE STRING "`address` (with UBSan and fuzzers), `thread`, or empty")
option(TENSORD_FUZZING "With `address`: optimise what every input of a fuzzer runs" OFF)

# Sets `pattern` to match the paths that begin with any of the arguments. It fails for one
# that nothing begins with, so that moving a file cannot quietly take it out of a check.
function(tensord_paths pattern)
  foreach(prefix IN LISTS ARGN)
    file(GLOB found ${PROJECT_SOURCE_DIR}/${prefix}*)
    if(NOT found)
      message(FATAL_ERROR "no path begins with ${prefix}")
    endif()
  endforeach()
  list(JOIN ARGN "|" choices)
  set(${pattern} "^(${choices})" PARENT_SCOPE)
endfunction()

tensord_paths(address_files client/ core/ server/ tests/sanitizers/)
# Sessions, what schedules work on them, and what reads and writes their tensors.
tensord_paths(thread_files
  server/sessions/ server/persistence/ server/scheduler/ server/grpc/job core/runtime/ core/tensor/
  core/kernels/copy/copy.cc core/kernels/copy/strided_copy.cc core/kernels/indexing/patch.cc
  tests/sanitizers/ tests/server/)
tensord_paths(innermost_files core/tensor/ core/kernels/copy/strided_copy.cc)
tensord_paths(fuzzed_files
  core/language/ core/program/ core/runtime/ server/grpc/ server/metrics/ server/persistence/ server/sessions/)
tensord_paths(fuzzer_files tests/fuzz/ tests/server/persistence/simulated_disk.cc)
tensord_paths(parser_files client/cli/ core/language/ server/persistence/)

if(TENSORD_SANITIZER STREQUAL address)
  set(sanitizer_flag -fsanitize=address,undefined)
  set(sanitized_files ${address_files})
elseif(TENSORD_SANITIZER STREQUAL thread)
  set(sanitizer_flag -fsanitize=thread)
  set(sanitized_files ${thread_files})
elseif(TENSORD_SANITIZER)
  message(FATAL_ERROR "TENSORD_SANITIZER is `${TENSORD_SANITIZER}`, not `address` or `thread`")
endif()

# Leaves in `options` how to compile `file`, a path from the project's root.
function(tensord_sanitizer_options file)
  # Under a sanitizer, Abseil's and protobuf's headers change their layouts and poison
  # memory, which their prebuilt libraries know nothing of. The release build's precompiled
  # headers keep them as those libraries saw them.
  set(options ${sanitizer_flag} -fno-sanitize-recover=all -fno-omit-frame-pointer
              -gline-tables-only -Xclang=-fno-validate-pch)

  # -O0 compiles several times faster, and will do for all but the innermost loops.
  # For a million inputs it pays to optimise more.
  file(STRINGS ${PROJECT_SOURCE_DIR}/${file} is_simd REGEX "^#include \"hwy/(foreach_target|highway).h")
  if(TENSORD_SANITIZER STREQUAL address AND (is_simd OR file MATCHES ${innermost_files}
                                             OR (TENSORD_FUZZING AND file MATCHES ${fuzzed_files})))
    list(APPEND options -O1)
  else()
    list(APPEND options -O0)
  endif()

  if(TENSORD_SANITIZER STREQUAL address)
    # AddressSanitizer catches what these two would.
    list(APPEND options -fno-sanitize=null,object-size -fsanitize-address-outline-instrumentation)
    # Counters guide the fuzzers. Tracing comparisons is slow, and pays only in parsers.
    if(NOT is_simd)
      list(APPEND options -fsanitize-coverage=inline-8bit-counters,pc-table)
    endif()
    if(file MATCHES ${parser_files})
      list(APPEND options -fsanitize-coverage=trace-cmp)
    endif()
    # One SIMD target. tests/sanitizers/address.cc tells the tests. move.cc and positions.cc
    # have only the compiler's own in any build.
    if(file MATCHES "^core/kernels/" AND NOT file MATCHES "/(move|positions)\\.cc$"
       AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
      list(APPEND options -DHWY_COMPILE_ONLY_STATIC -DHWY_BASELINE_TARGETS=HWY_AVX2
                          -DHWY_IS_DEBUG_BUILD=0 -Wno-pass-failed)
    endif()
  endif()
  return(PROPAGATE options)
endfunction()

function(tensord_sanitize target)
  if(NOT TENSORD_SANITIZER)
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE file)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    if(file MATCHES ${sanitized_files})
      tensord_sanitizer_options(${file})
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS ${options})
    elseif(TENSORD_FUZZING AND file MATCHES ${fuzzer_files})
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -O1 -Xclang=-fno-validate-pch)
    endif()
  endforeach()

  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    target_link_options(${target} PRIVATE ${sanitizer_flag})
    target_link_libraries(${target} PRIVATE tensord_${TENSORD_SANITIZER}_sanitizer)
  endif()
endfunction()
