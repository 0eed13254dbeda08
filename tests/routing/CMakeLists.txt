find_package(nlohmann_json REQUIRED)

headrace_add_tests(routing headrace::testing nlohmann_json::nlohmann_json)
