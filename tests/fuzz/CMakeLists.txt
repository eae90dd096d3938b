# Two programs, since every input pays for clearing the counters of all that is linked.
function(tensord_fuzzer name sources)
  tensord_program(${name} "main.cc;${sources}" ${ARGN} GTest::gmock_main)
  target_compile_options(${name} PRIVATE -O0)
  if(TENSORD_SANITIZER STREQUAL address)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL TRUE)
  endif()
endfunction()

tensord_fuzzer(tensorctl_fuzzer tensorctl.cc tensord_cli)

file(GLOB files CONFIGURE_DEPENDS server/*.cc)
tensord_fuzzer(tensord_fuzzer "${files}" tensord_client tensord_daemon absl::flags_parse)
# The session for texts, the table of ops and the simulated disk, as the tests have compiled them.
foreach(test language_test ops_test persistence_test)
  target_link_libraries(tensord_fuzzer PRIVATE
    "$<FILTER:$<TARGET_OBJECTS:${test}>,EXCLUDE,_test\\.cc\\.o$>")
endforeach()

if(TENSORD_SANITIZER STREQUAL address)
  # Fuzzing is not repeatable, so the suite runs only the seeds.
  add_test(NAME fuzz_seeds_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PROJECT_BINARY_DIR} 0)
endif()
