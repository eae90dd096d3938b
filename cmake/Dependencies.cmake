find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(dnnl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(sleef CONFIG REQUIRED)
find_package(FastFloat CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(httplib CONFIG REQUIRED)
find_package(SQLite3 3.35 REQUIRED)
if(NOT TARGET SQLite3::SQLite3) # Older CMake knows it by another name.
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()
find_package(CURL 7.87 REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(libzip CONFIG REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(CLI11 2.4 CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)

# OpenBLAS's own package file differs from one packager to the next.
find_library(OPENBLAS_LIBRARY openblas REQUIRED)
find_path(OPENBLAS_INCLUDE_DIR lapacke.h PATH_SUFFIXES openblas REQUIRED)
add_library(openblas UNKNOWN IMPORTED)
set_target_properties(openblas PROPERTIES
  IMPORTED_LOCATION ${OPENBLAS_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${OPENBLAS_INCLUDE_DIR})

if(TENSORD_BUILD_TESTS)
  find_package(GTest CONFIG REQUIRED)
endif()
