headrace_add_tests(volume headrace::testing)
