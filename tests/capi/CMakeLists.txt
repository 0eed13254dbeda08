headrace_add_tests(capi headrace::testing nlohmann_json::nlohmann_json)
