if(HEADRACE_HAS_CUDA)
  headrace_add_tests(cuda headrace::testing CUDA::cudart_static)
  # With one hardware queue for all streams, any wait that is enqueued too early deadlocks.
  gtest_discover_tests(cuda_tests DISCOVERY_MODE PRE_TEST TEST_FILTER "GpuOrdering.*"
                       TEST_PREFIX OneConnection.
                       PROPERTIES TIMEOUT 180 ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=1)
endif()
