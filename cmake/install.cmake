include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/taper)

install(TARGETS taper EXPORT taper INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY taper TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(FILES LICENSE TYPE DOC)

# A program built by an older GCC, or by Clang, would otherwise load a libstdc++ too old for Taper.
find_library(TAPER_CXX_RUNTIME libstdc++.so.6)
if(TAPER_CXX_RUNTIME AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(as_new $<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,${CMAKE_CXX_COMPILER_VERSION}>)
  set(lacks_runtime $<NOT:$<AND:$<CXX_COMPILER_ID:GNU>,${as_new}>>)
  target_link_libraries(taper INTERFACE $<INSTALL_INTERFACE:$<${lacks_runtime}:${TAPER_CXX_RUNTIME}>>)
endif()

# Every dependency is private to the shared library, so the exported target is the whole package.
install(EXPORT taper NAMESPACE taper:: FILE taper-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(taper-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/taper-config-version.cmake DESTINATION ${package_dir})
