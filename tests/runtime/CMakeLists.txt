headrace_add_tests(runtime headrace::testing)
