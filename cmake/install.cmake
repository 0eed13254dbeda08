# The shared library, and what `cmake --install` gives. The installed tree may be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Linked from the objects of the static library `headrace`, which programs in this tree use.
add_library(headrace_shared SHARED $<TARGET_OBJECTS:headrace>)
add_library(headrace::headrace ALIAS headrace_shared)
target_link_libraries(headrace_shared PRIVATE headrace)
target_compile_features(headrace_shared INTERFACE cxx_std_20)
target_include_directories(headrace_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
# It is never unloaded, because its handlers for `fork` and its threads may outlive a `dlclose`.
target_link_options(headrace_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
# Before 1.0, each minor version may change the binary interface.
set_target_properties(headrace_shared PROPERTIES
  OUTPUT_NAME headrace
  EXPORT_NAME headrace
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

install(TARGETS headrace_shared EXPORT headrace INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS headrace_command)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
set(testing_folder ${CMAKE_INSTALL_DATADIR}/headrace/testing)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/testing/ DESTINATION ${testing_folder}
        FILES_MATCHING PATTERN *.?pp)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/headrace)
install(EXPORT headrace NAMESPACE headrace:: FILE headraceTargets.cmake
        DESTINATION ${package_folder})
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/headraceConfig.cmake.in
  package/headraceConfig.cmake INSTALL_DESTINATION ${package_folder} PATH_VARS testing_folder)
write_basic_package_version_file(package/headraceConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/headrace.pc.in headrace.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/headrace.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
