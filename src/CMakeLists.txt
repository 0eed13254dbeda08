# For programs in this tree, which may use internals. cmake/install.cmake makes the shared library.
add_library(headrace STATIC)
target_include_directories(headrace PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_compile_features(headrace PUBLIC cxx_std_20)
target_compile_definitions(headrace PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(headrace PRIVATE Threads::Threads fmt::fmt PkgConfig::uring PkgConfig::blkid
                                       PkgConfig::isal ${AIO_LIBRARY} ${CMAKE_DL_LIBS}
                                       nlohmann_json::nlohmann_json)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
if(HEADRACE_HAS_CUDA)
  target_compile_definitions(headrace PRIVATE HEADRACE_HAS_CUDA)
  target_link_libraries(headrace PRIVATE CUDA::cudart_static)
else()
  list(FILTER sources EXCLUDE REGEX /src/platform/cuda/)
endif()
target_sources(headrace PRIVATE ${sources})
