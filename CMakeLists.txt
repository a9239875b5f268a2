cmake_minimum_required(VERSION 3.25)
# LLVM's package runs C checks.
project(taper VERSION 0.1.0 LANGUAGES C CXX)

include(CMakeDependentOption)
option(TAPER_BUILD_TESTS "Build the tests and benchmarks" OFF)
option(TAPER_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TAPER_BUILD_COMMAND "Build the taper command" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(TAPER_BUILD_DISTRIBUTED "Build taper::distributed, which needs MPI"
                       ${PROJECT_IS_TOP_LEVEL} "NOT TAPER_BUILD_EXAMPLES;NOT TAPER_BUILD_TESTS" ON)
option(TAPER_BUNDLE_SOURCES "Compile several sources at once; see cmake/bundles.cmake" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/bundles.cmake)
include(cmake/dependencies.cmake)
include(cmake/ducc.cmake)
include(cmake/visibility.cmake)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)

add_subdirectory(taper)
if(TAPER_BUILD_DISTRIBUTED)
  add_subdirectory(taper/distributed)
endif()
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

# All that is not a test.
add_custom_target(taper_programs DEPENDS taper taper_z3)
if(TAPER_BUILD_COMMAND)
  add_subdirectory(cli)
endif()
if(TAPER_BUILD_EXAMPLES)
  add_subdirectory(examples/finetune)
  add_subdirectory(examples/force_matching)
  add_subdirectory(examples/gpt)
  add_subdirectory(examples/piecewise)
endif()
if(TAPER_BUILD_EXAMPLES AND TAPER_BUILD_TESTS)
  add_subdirectory(bench)
endif()
if(SKBUILD OR (TAPER_BUILD_EXAMPLES AND TAPER_BUILD_TESTS))
  add_subdirectory(python)
endif()
if(TAPER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
