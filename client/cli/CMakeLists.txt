tensord_library(tensord_cli tensord_client FastFloat::fast_float OpenSSL::Crypto libzip::zip ICU::uc
  CLI11::CLI11 nlohmann_json::nlohmann_json re2::re2 absl::flat_hash_map absl::str_format ${CMAKE_DL_LIBS})
# With fast_float inlined into the loop over a row, CSV loads faster.
set_property(SOURCE files/number.cc APPEND PROPERTY
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-mllvm=-inline-threshold=5000>)
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS TENSORD_VERSION="${PROJECT_VERSION}")

# `tensorctl ops` needs no server, since it holds the generated reference.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/ops.md)
file(READ ${PROJECT_SOURCE_DIR}/docs/ops.md reference)
file(CONFIGURE OUTPUT op_reference.inc CONTENT "R\"page(@reference@)page\"" @ONLY)
set_source_files_properties(commands/ops.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

tensord_program(tensorctl main.cc tensord_cli absl::log_initialize)
set_target_properties(tensorctl PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS tensorctl)

# arrow/module.h says why that folder is a module. It calls the program that loads it.
file(GLOB arrow_sources CONFIGURE_DEPENDS arrow/*.cc)
set_source_files_properties(${arrow_sources} PROPERTIES HEADER_FILE_ONLY TRUE)
add_subdirectory(arrow)
add_dependencies(tensord_cli tensorctl_arrow)
target_link_options(tensord_cli INTERFACE LINKER:--export-dynamic-symbol=*7tensord*cli*)
