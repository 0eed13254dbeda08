headrace_add_tests(transport headrace::testing)
