find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_subdirectory(${PROJECT_SOURCE_DIR}/testing ${PROJECT_BINARY_DIR}/testing)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(headrace_test_support STATIC ${support_sources})
target_include_directories(headrace_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(headrace_test_support PUBLIC headrace fmt::fmt GTest::gmock rapidcheck)

# Makes the program NAME_tests from the sources in the current folder, and links it to the
# libraries that follow the name.
function(headrace_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp *.cu)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE headrace_test_support GTest::gmock_main ${ARGN})
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 180 LABELS ${name})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
