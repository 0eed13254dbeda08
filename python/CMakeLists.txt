find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
# The project's warnings are not for nanobind's own sources.
get_directory_property(project_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(headrace_python ${sources}
                    STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN headrace)
target_compile_options(headrace_python BEFORE PRIVATE ${project_options})
target_include_directories(headrace_python PRIVATE src)
target_link_libraries(headrace_python PRIVATE headrace headrace_cli fmt::fmt)
# PyTorch and others bring their own CUDA runtime, which must never be mixed up with ours.
target_link_options(headrace_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(headrace_python PROPERTIES OUTPUT_NAME _core
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/headrace)

if(SKBUILD)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    \"${Python_EXECUTABLE}\" \"${CMAKE_CURRENT_SOURCE_DIR}/bundle.py\"
    \"$<TARGET_FILE:headrace_python>\" \"\${CMAKE_INSTALL_PREFIX}/headrace\")")
else()
  # Makes this folder of the build tree importable, through PYTHONPATH.
  file(GLOB package CONFIGURE_DEPENDS headrace/*.py headrace/*.pyi headrace/py.typed)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/headrace)
  foreach(file IN LISTS package)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${CMAKE_CURRENT_BINARY_DIR}/headrace/${name} SYMBOLIC)
  endforeach()
endif()
