# How tensord's libraries, programs and tests are declared. Each takes every .cc
# file in its folder, so a new file needs no entry anywhere.

function(tensord_compile_options target)
  # A contracted multiply-add rounds once, so results would depend on inlining.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-missing-field-initializers
    -Wno-sign-compare
    "$<$<CXX_COMPILER_ID:Clang>:-Wthread-safety;-Wno-nullability-extension>"
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endfunction()

# Links `dependencies`, and records what the target can see through them: the folders
# of the project's libraries, and the words `proto` and `grpc` for the generated code.
function(tensord_configure target dependencies)
  target_link_libraries(${target} PUBLIC ${dependencies})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  tensord_compile_options(${target})
  tensord_sanitize(${target})

  file(RELATIVE_PATH visible ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(dependency IN LISTS dependencies)
    get_property(through GLOBAL PROPERTY TENSORD_VISIBLE_${dependency})
    list(APPEND visible ${through})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  set_property(GLOBAL PROPERTY TENSORD_VISIBLE_${target} ${visible})

  set(layer base)
  foreach(candidate proto grpc)
    if(candidate IN_LIST visible)
      set(layer ${candidate})
    endif()
  endforeach()
  if(GTest::gmock_main IN_LIST dependencies)
    set(layer test)
  endif()
  target_precompile_headers(${target} REUSE_FROM tensord_${layer}_headers)
endfunction()

set_property(GLOBAL PROPERTY TENSORD_VISIBLE_tensord_proto proto)
set_property(GLOBAL PROPERTY TENSORD_VISIBLE_tensord_grpc grpc)

# Fails unless `files` include project headers only from folders that the target sees.
function(tensord_enforce_layers target files)
  get_property(visible GLOBAL PROPERTY TENSORD_VISIBLE_${target})
  list(JOIN visible "|" pattern)
  foreach(file IN LISTS files)
    file(STRINGS ${file} includes REGEX "^#include \"(core|server|client)/")
    list(FILTER includes EXCLUDE REGEX "\"(${pattern})/")
    if(includes)
      message(FATAL_ERROR "${file} reaches outside its layer: ${includes}")
    endif()
  endforeach()
endfunction()

# tensord_library(name dependency...): the folder and its subfolders, without main.cc.
function(tensord_library name)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cc *.h)
  list(FILTER files EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${files})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  tensord_configure(${name} "${ARGN}")
  tensord_enforce_layers(${name} "${files}")
endfunction()

# tensord_program(name source dependency...)
function(tensord_program name source)
  add_executable(${name} ${source})
  tensord_configure(${name} "${ARGN}")
endfunction()

# tensord_test(name dependency...): the folder as one GoogleTest program.
function(tensord_test name)
  file(GLOB files CONFIGURE_DEPENDS *.cc)
  tensord_program(${name} "${files}" ${ARGN} tensord_grpc GTest::gmock_main)
  # Optimising test bodies would double the build's time and save none.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()
