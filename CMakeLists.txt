cmake_minimum_required(VERSION 3.22)
project(headrace VERSION 0.1.0 LANGUAGES CXX)

option(HEADRACE_CUDA "Build the CUDA platform, if nvcc is found" ON)
option(HEADRACE_TESTS "Build the tests" OFF)
option(HEADRACE_BENCHMARKS "Build the benchmarks" OFF)
option(HEADRACE_WERROR "Treat warnings as errors" OFF)
set(HEADRACE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
add_subdirectory(cli)
if(NOT SKBUILD) # The wheel links statically, and installs only its own files.
  include(cmake/install.cmake)
endif()
if(HEADRACE_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(HEADRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
