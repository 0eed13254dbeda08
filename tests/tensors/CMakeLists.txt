headrace_add_tests(tensors headrace::testing)
