# Everything comes from the system's packages.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(blkid REQUIRED IMPORTED_TARGET blkid)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
find_library(AIO_LIBRARY aio REQUIRED)

if(HEADRACE_HAS_CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()
