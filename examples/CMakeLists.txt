# A project of its own, built against an installed Headrace:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(headrace_examples LANGUAGES C CXX)

find_package(headrace 0.1 REQUIRED)

add_executable(round_trip round_trip.c)
target_link_libraries(round_trip PRIVATE headrace::headrace)

add_executable(kv_pages kv_pages.cpp)
target_link_libraries(kv_pages PRIVATE headrace::headrace)
