find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The command is a library, so that other front ends can ship it too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /main\\.cpp$)
add_library(headrace_cli STATIC ${sources})
target_include_directories(headrace_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(headrace_cli PRIVATE headrace Threads::Threads fmt::fmt CLI11::CLI11
                                           nlohmann_json::nlohmann_json)

add_executable(headrace_command main.cpp)
set_target_properties(headrace_command PROPERTIES OUTPUT_NAME headrace)
target_link_libraries(headrace_command PRIVATE headrace_cli)
