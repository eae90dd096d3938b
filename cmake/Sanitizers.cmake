# What TENSORD_SANITIZER adds to a build with Clang.
#
# Only the files that a sanitizer is there for are instrumented. The others, such as
# generated code, are compiled exactly as in the release build, so ccache has them.

set(TENSORD_SANITIZER "" CACHE STRING "`address` (with UBSan and fuzzers), `thread`, or empty")
option(TENSORD_FUZZING "With `address`: optimise what every input of a fuzzer runs" OFF)

if(TENSORD_SANITIZER STREQUAL address)
  set(sanitizer_flag -fsanitize=address,undefined)
  set(sanitized_files "^(client|core|server|tests/sanitizers)/")
elseif(TENSORD_SANITIZER STREQUAL thread)
  set(sanitizer_flag -fsanitize=thread)
  # The store, what schedules work on it, and what reads and writes its tensors.
  string(JOIN "|" sanitized_files
    "^server/(store|storage)/" "^server/grpc/(job|work_queue)\\." "^core/(runtime|tensor)/"
    "^core/kernels/(copy|patch|strided_copy)\\." "^tests/(sanitizers|server)/")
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
  set(optimised_files "^core/(tensor/|kernels/(simd/|fft/butterflies|strided_copy))")
  if(TENSORD_FUZZING)
    string(APPEND optimised_files "|^core/(program|runtime)/|^server/(metrics|rpc|storage|store)/")
  endif()
  if(file MATCHES ${optimised_files} AND TENSORD_SANITIZER STREQUAL address)
    list(APPEND options -O1)
  else()
    list(APPEND options -O0)
  endif()

  if(TENSORD_SANITIZER STREQUAL address)
    # AddressSanitizer catches what these two would.
    list(APPEND options -fno-sanitize=null,object-size -fsanitize-address-outline-instrumentation)
    # Counters guide the fuzzers. Tracing comparisons is slow, and pays only in parsers.
    if(NOT file MATCHES "^core/kernels/simd/")
      list(APPEND options -fsanitize-coverage=inline-8bit-counters,pc-table)
    endif()
    if(file MATCHES "^(client/cli|core/language|server/persistence)/")
      list(APPEND options -fsanitize-coverage=trace-cmp)
    endif()
    # One SIMD target. tests/sanitizers/address.cc tells the tests. move.cc has only the
    # compiler's own in any build.
    if(file MATCHES "^core/kernels/" AND NOT file MATCHES "/move\\.cc$"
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
    elseif(TENSORD_FUZZING AND file MATCHES "^tests/(fuzz/|server/persistence/simulated_disk)")
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -O1 -Xclang=-fno-validate-pch)
    endif()
  endforeach()

  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    target_link_options(${target} PRIVATE ${sanitizer_flag})
    target_link_libraries(${target} PRIVATE tensord_${TENSORD_SANITIZER}_sanitizer)
  endif()
endfunction()
