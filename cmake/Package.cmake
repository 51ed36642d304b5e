# `cpack` packs what Install.cmake installs: as an archive that works wherever it is unpacked, and
# on Debian and Ubuntu as a .deb too.
set(CPACK_GENERATOR TGZ)
find_program(KILN_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(KILN_DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME "kiln-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_CONTACT "The Kiln project" CACHE STRING "The maintainer that a .deb names")
set(CPACK_PACKAGE_DESCRIPTION
    "A model is a C function with sample statements and plates. Kiln compiles it into
fused kernels, and fits it by variational inference or NUTS on CPUs and GPUs.")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_GENERATOR "")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# Kernels are compiled when a model first runs.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc | clang, libc6-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pkgconf | pkg-config, openmpi-bin, libnetcdf-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "graphviz")
include(CPack)
