tensord_library(tensord_client
  tensord_grpc absl::absl_check absl::cord absl::crc32c absl::random_random absl::status absl::status_macros
  absl::statusor absl::strings absl::synchronization absl::time)
add_library(tensord::client ALIAS tensord_client)
# Headers have the same path in the tree and once installed: tensord/client/client.h.
target_include_directories(tensord_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_compile_features(tensord_client INTERFACE cxx_std_20)

set_target_properties(tensord_client PROPERTIES EXPORT_NAME client)
set_target_properties(tensord_grpc PROPERTIES EXPORT_NAME grpc)
set_target_properties(tensord_proto PROPERTIES EXPORT_NAME proto)
install(TARGETS tensord_client tensord_grpc tensord_proto EXPORT tensord
        COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY tensord ${PROJECT_BINARY_DIR}/proto/tensord ${PROJECT_SOURCE_DIR}/proto/tensord
        TYPE INCLUDE COMPONENT library
        FILES_MATCHING PATTERN *.h PATTERN *.proto PATTERN internal EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(tensordConfigVersion.cmake COMPATIBILITY SameMinorVersion)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensord)
install(EXPORT tensord NAMESPACE tensord:: FILE tensordTargets.cmake
        DESTINATION ${package_folder} COMPONENT library)
install(FILES tensordConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/tensordConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT library)
