# A sanitized library works only in programs that are built the same way.
if(NOT HEADRACE_SANITIZE)
  foreach(check IN ITEMS TheLibraryExportsThePublicApiAlone TheCommandCopiesAFile
                         FindPackageBuildsTheExamples PkgConfigBuildsTheExamples
                         AVendorsTransportConformsIsRoutedAndFailsOver)
    add_test(NAME Install.${check}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} ${check})
    # Each install rewrites the manifest in the build folder.
    set_tests_properties(Install.${check} PROPERTIES TIMEOUT 600 LABELS install RESOURCE_LOCK install
                         ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};LIBDIR=${CMAKE_INSTALL_LIBDIR}")
  endforeach()
endif()
