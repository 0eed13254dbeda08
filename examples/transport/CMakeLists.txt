# A transport from outside the tree, built against an installed Headrace. See docs/transports.md.
cmake_minimum_required(VERSION 3.22)
project(plain_transport LANGUAGES CXX)

find_package(headrace 0.1 REQUIRED COMPONENTS testing)

add_library(plain_transport plain_transport.cpp)
target_link_libraries(plain_transport PUBLIC headrace::headrace)

add_executable(routed routed.cpp)
target_link_libraries(routed PRIVATE plain_transport)

add_executable(conformance conformance.cpp)
target_link_libraries(conformance PRIVATE plain_transport headrace::testing GTest::gtest_main)
set_target_properties(conformance PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
