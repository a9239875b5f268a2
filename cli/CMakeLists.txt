find_package(CLI11 REQUIRED)
find_package(indicators REQUIRED)

# The benchmarks time the same step.
add_library(taper_job OBJECT job.cpp status.cpp)
set_target_properties(taper_job PROPERTIES UNITY_BUILD ${TAPER_BUNDLE_SOURCES})
target_link_libraries(taper_job PUBLIC taper::taper fmt::fmt PRIVATE indicators::indicators)

set(sources batches.cpp bench.cpp destination.cpp digest.cpp explain.cpp export.cpp loss.cpp main.cpp
            ranks.cpp run.cpp run_files.cpp train.cpp)
add_executable(taper_command options.cpp ${sources})
taper_bundle(taper_command ${sources})
target_link_libraries(taper_command PRIVATE taper_job CLI11::CLI11 ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(taper_command SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
add_dependencies(taper_command taper_z3)
add_dependencies(taper_programs taper_command)

# Optimizing CLI11 takes longer than all its runs together.
set_source_files_properties(options.cpp PROPERTIES
                            COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_DEFINITIONS TAPER_VERSION="${PROJECT_VERSION}")

file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(taper_command PROPERTIES OUTPUT_NAME taper
                      INSTALL_RPATH "$ORIGIN/${to_library};$ORIGIN/${to_library}/taper")
install(TARGETS taper_command)

if(TAPER_BUILD_DISTRIBUTED)
  add_library(taper_ranks MODULE parallel_ranks.cpp)
  target_link_libraries(taper_ranks PRIVATE taper::distributed)
  add_dependencies(taper_command taper_ranks)
  set_target_properties(taper_command PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:taper_ranks>)
  set_target_properties(taper_ranks PROPERTIES INSTALL_RPATH $ORIGIN/..)
  install(TARGETS taper_ranks DESTINATION ${CMAKE_INSTALL_LIBDIR}/taper)
endif()
