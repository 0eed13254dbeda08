headrace_add_tests(staging headrace::testing)
