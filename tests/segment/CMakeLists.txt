headrace_add_tests(segment headrace::testing)
