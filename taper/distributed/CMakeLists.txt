set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(taper_distributed SHARED ${sources})
add_library(taper::distributed ALIAS taper_distributed)
taper_bundle(taper_distributed ${sources})
taper_hide_internals(taper_distributed)
get_target_property(soversion taper SOVERSION)
set_target_properties(taper_distributed PROPERTIES EXPORT_NAME distributed
                                                   VERSION ${PROJECT_VERSION} SOVERSION ${soversion}
                                                   INSTALL_RPATH "$ORIGIN;$ORIGIN/taper"
                                                   INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(taper_distributed PUBLIC taper::taper
                                        PRIVATE fmt::fmt MPI::MPI_CXX Threads::Threads)
# The loops that add up the ranks' parts vectorize only at this level.
set_source_files_properties(exchange.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_UNITY_BUILD_INCLUSION ON)
