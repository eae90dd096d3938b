tensord_test(client_test tensord_client tensord_server_process)
add_dependencies(client_test tensord)

add_test(NAME client_install_test
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                 ${CMAKE_CXX_COMPILER} $<TARGET_FILE:tensord>
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# That test builds the example. This target tells clang-tidy and editors how to read it.
tensord_program(search_example ${PROJECT_SOURCE_DIR}/examples/cpp/search.cc tensord::client)
set_target_properties(search_example PROPERTIES EXCLUDE_FROM_ALL TRUE)
