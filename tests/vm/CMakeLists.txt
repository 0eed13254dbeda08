# These run in the guest, as `scripts/vm build/release/bin/vm_tests`, so CTest does not know them.
if(HEADRACE_SANITIZE)
  set(only_on_request EXCLUDE_FROM_ALL)
endif()
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(vm_tests ${only_on_request} ${sources} ../segment/system.cpp)
target_link_libraries(vm_tests PRIVATE headrace_test_support headrace::testing)
# Their time goes to the kernel and the library, and this halves the time to build them.
target_compile_options(vm_tests PRIVATE -Og)
add_dependencies(vm_tests headrace_command)
target_compile_definitions(vm_tests PRIVATE HEADRACE_COMMAND="$<TARGET_FILE:headrace_command>")
