add_custom_target(benchmarks)

# Every folder with a CMakeLists.txt adds its programs to `benchmarks`.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
