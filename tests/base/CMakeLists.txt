headrace_add_tests(base)
