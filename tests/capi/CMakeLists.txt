headrace_add_tests(capi headrace::testing)
