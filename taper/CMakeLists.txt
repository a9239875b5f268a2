file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(distributed|ducc|lapack/module|z3)/[^/]*$")
add_library(taper SHARED ${sources})
add_library(taper::taper ALIAS taper)
taper_bundle(taper ${sources})
# LLVM stays private too, so that a process may hold another copy.
taper_hide_internals(taper)
# Before 1.0, each minor version may break the binary interface.
set_target_properties(taper PROPERTIES VERSION ${PROJECT_VERSION}
                                       SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

target_compile_features(taper PUBLIC cxx_std_20)
target_include_directories(taper PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(taper SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${XXHASH_INCLUDE_DIR})
target_compile_options(taper PRIVATE -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # GCC would clear each new tensor with `rep stos`, whose start-up shows in a small eager call.
  target_compile_options(taper PRIVATE -mstringop-strategy=libcall)
endif()
# Unrolls the loops over the elements of tiny matrices.
set_source_files_properties(backends/cpu/lapack/tiny.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
target_link_libraries(taper PRIVATE fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
                                    DNNL::dnnl sleef::sleef ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS}
                                    ZLIB::ZLIB ${TAPER_LLVM_LIBRARIES})
# These come last. Of the copies of a standard template the linker takes the first, which must be
# one that runs on any CPU.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Few CPUs lack AVX2, and vector code for those would take long to compile.
  taper_link_ducc(taper ducc_baseline -DDUCC0_NO_SIMD)
  taper_link_ducc(taper ducc_avx2 -march=x86-64-v3)
else()
  taper_link_ducc(taper ducc_baseline)
endif()
# The build id keys the disk cache.
target_link_options(taper PRIVATE LINKER:--gc-sections LINKER:-Bsymbolic-functions LINKER:--build-id)
# See core/base/static_objects.cpp. The library stays loaded, since its static objects are never freed.
target_link_options(taper PRIVATE LINKER:-z,nodelete LINKER:--wrap=__cxa_atexit
                                  LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release
                                  LINKER:--wrap=__cxa_guard_abort)

# The library opens this module when validation is on. The solver's tests link its objects.
file(GLOB z3_sources CONFIGURE_DEPENDS core/symbolic/z3/*.cpp)
add_library(taper_z3_objects OBJECT ${z3_sources})
taper_bundle(taper_z3_objects ${z3_sources})
set_target_properties(taper_z3_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(taper_z3_objects PUBLIC taper fmt::fmt z3::libz3)
add_library(taper_z3 MODULE)
taper_hide_internals(taper_z3_objects)
taper_hide_internals(taper_z3)
target_link_libraries(taper_z3 PRIVATE taper_z3_objects)

# The library opens this module on the first call of LAPACK. OpenBLAS is static and hidden in it, so
# that a process may hold another BLAS. module.cpp says why it wraps these functions.
add_library(taper_lapack MODULE backends/cpu/lapack/module/module.cpp)
taper_hide_internals(taper_lapack)
target_include_directories(taper_lapack PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(taper_lapack SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIR})
target_link_libraries(taper_lapack PRIVATE ${OPENBLAS_ARCHIVE} OpenMP::OpenMP_CXX)
target_link_options(taper_lapack PRIVATE LINKER:--no-undefined LINKER:-z,nodelete
                    LINKER:--wrap=omp_get_max_threads,--wrap=openblas_omp_num_threads_env
                    LINKER:--wrap=pthread_atfork,--wrap=slartg_,--wrap=dlartg_)
add_dependencies(taper taper_lapack)

# Each Fortran compiler has its own format for modules, so users compile this one.
add_library(taper_fortran INTERFACE)
add_library(taper::fortran ALIAS taper_fortran)
set_target_properties(taper_fortran PROPERTIES EXPORT_NAME fortran)
target_sources(taper_fortran INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/api.f90>)
target_link_libraries(taper_fortran INTERFACE taper)
