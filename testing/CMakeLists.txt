# An object library, because a linker drops an archive's tests: nothing refers to them.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(headrace_testing OBJECT ${sources})
add_library(headrace::testing ALIAS headrace_testing)
target_link_libraries(headrace_testing PUBLIC headrace GTest::gtest PRIVATE rapidcheck)
