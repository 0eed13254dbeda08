headrace_add_tests(segment)
