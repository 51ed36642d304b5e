# Installs the shared library, the public headers, kiln-regression, the manual and examples, kiln.pc and
# the CMake package.
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/kiln")
install(TARGETS kiln EXPORT kiln)
add_custom_target(kiln_installed)
add_dependencies(kiln_installed kiln)
if(KILN_BUILD_EXAMPLES)
  file(RELATIVE_PATH library_from_programs "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(examples_kiln-regression PROPERTIES
                        INSTALL_RPATH "$ORIGIN/${library_from_programs}")
  install(TARGETS examples_kiln-regression OPTIONAL)
  add_dependencies(kiln_installed examples_kiln-regression)
endif()
install(DIRECTORY include/kiln TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
install(EXPORT kiln NAMESPACE kiln:: FILE kilnConfig.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(kilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/kilnConfigVersion.cmake" DESTINATION "${package_folder}")

# kiln.pc finds the rest from its own place, so `cmake --install --prefix` can be any folder.
file(RELATIVE_PATH headers_from_library "${CMAKE_INSTALL_FULL_LIBDIR}"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/kiln.pc.in kiln.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/kiln.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
