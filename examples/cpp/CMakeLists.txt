cmake_minimum_required(VERSION 3.28)
project(search LANGUAGES CXX)

find_package(tensord CONFIG REQUIRED)

add_executable(search search.cc)
target_link_libraries(search PRIVATE tensord::client)
