include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/taper)

install(TARGETS taper EXPORT taper INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY taper TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(FILES LICENSE TYPE DOC)

# Every dependency is private to the shared library, so the exported target is the whole package.
install(EXPORT taper NAMESPACE taper:: FILE taper-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(taper-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/taper-config-version.cmake DESTINATION ${package_dir})
