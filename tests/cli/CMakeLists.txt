find_package(nlohmann_json REQUIRED)

headrace_add_tests(cli headrace_cli nlohmann_json::nlohmann_json)
add_dependencies(cli_tests headrace_command)
target_compile_definitions(cli_tests PRIVATE HEADRACE_COMMAND="$<TARGET_FILE:headrace_command>")
