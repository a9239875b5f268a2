include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/taper)
set(dependency_dir ${CMAKE_INSTALL_LIBDIR}/taper)
set(entry_headers taper/taper.h taper/c/api.h taper/c/api.f90)

install(TARGETS taper EXPORT taper RUNTIME_DEPENDENCY_SET taper_dependencies
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS taper_lapack taper_z3 RUNTIME_DEPENDENCY_SET taper_dependencies
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(TAPER_BUILD_DISTRIBUTED)
  # MPI is not copied: it has plugins, and must be the one that its launcher belongs to.
  install(TARGETS taper_distributed EXPORT taper)
  list(APPEND entry_headers taper/distributed/distributed.h)
endif()
install(TARGETS taper_fortran EXPORT taper)
target_sources(taper_fortran INTERFACE
               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/taper/c/api.f90>)
install(CODE "set(headers ${entry_headers})
              set(source_dir \"${PROJECT_SOURCE_DIR}\")
              set(include_dir \"${CMAKE_INSTALL_INCLUDEDIR}\")
              include(\"${CMAKE_CURRENT_LIST_DIR}/install_headers.cmake\")")
install(FILES LICENSE TYPE DOC)

# Copies of the libraries that are not the system's let the installed folder outlive the environment
# that built it.
set(system_libraries "^/lib" "^/usr/lib")
install(RUNTIME_DEPENDENCY_SET taper_dependencies DESTINATION ${dependency_dir}
        POST_EXCLUDE_REGEXES ${system_libraries})
set_property(TARGET taper taper_lapack taper_z3 PROPERTY INSTALL_RPATH $ORIGIN/taper)
# conda's compilers add this folder themselves, but after CMake's padding, which hides it from the
# search for those libraries.
set_property(TARGET taper taper_lapack taper_z3 PROPERTY BUILD_RPATH $<TARGET_FILE_DIR:DNNL::dnnl>)

# A program built by an older GCC, or by Clang, would otherwise load a libstdc++ too old for Taper.
find_library(TAPER_CXX_RUNTIME libstdc++.so.6)
list(JOIN system_libraries | is_system_library)
if(TAPER_CXX_RUNTIME AND NOT TAPER_CXX_RUNTIME MATCHES ${is_system_library}
   AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(as_new $<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,${CMAKE_CXX_COMPILER_VERSION}>)
  set(lacks_runtime $<NOT:$<AND:$<CXX_COMPILER_ID:GNU>,${as_new}>>)
  set(runtime $<INSTALL_PREFIX>/${dependency_dir}/libstdc++.so.6)
  target_link_libraries(taper INTERFACE $<INSTALL_INTERFACE:$<${lacks_runtime}:${runtime}>>)
endif()

# Every dependency is private to the shared library, so the exported targets are the whole package.
install(EXPORT taper NAMESPACE taper:: FILE taper-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(taper-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/taper-config-version.cmake DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
