# Language levels, warnings and sanitizers, and whether there is a CUDA compiler.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(cxx_options -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -fno-semantic-interposition)
if(HEADRACE_WERROR)
  list(APPEND cxx_options -Werror)
endif()
if(HEADRACE_SANITIZE)
  list(APPEND cxx_options -fsanitize=${HEADRACE_SANITIZE} -fno-sanitize-recover=all
       -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${HEADRACE_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")

set(HEADRACE_HAS_CUDA OFF)
if(HEADRACE_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(CMAKE_CUDA_COMPILER)
    # Machine code for Turing to Hopper, and PTX that the driver compiles for anything newer.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "GPU architectures")
    set(CMAKE_CUDA_STANDARD 17)
    set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
    enable_language(CUDA)
    set(HEADRACE_HAS_CUDA ON)
  else()
    message(STATUS "No nvcc: building for host memory only")
  endif()
endif()
