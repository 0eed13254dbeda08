foreach(name IN ITEMS footprint priorities readv requests)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE headrace fmt::fmt)
endforeach()

if(HEADRACE_HAS_CUDA)
  file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cpp)
  add_executable(bench_gpu ${gpu_sources})
  target_include_directories(bench_gpu PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(bench_gpu PRIVATE headrace fmt::fmt CUDA::cudart_static CUDA::cublas
                                          ${CMAKE_DL_LIBS})
endif()
