find_package(GTest REQUIRED)
include(GoogleTest)

set(kernel_cache TAPER_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache)
set(mpi_on_one_machine OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1
                       OMPI_MCA_btl=self,sm)

# Sanitizers instrument the library. The tests only link their run time, so that ccache can reuse
# the objects of the release build.
set(CMAKE_CXX_FLAGS_SANITIZE ${CMAKE_CXX_FLAGS_RELEASE})
add_link_options($<$<CONFIG:Sanitize>:-fsanitize=address,undefined>)

add_subdirectory(internals)
# These test the real library, so a missing export fails them. The others may call internals.
set(public_folders autograd base data debug extending host lazy manual nn optim subclasses transforms)

# One program for each folder that holds *_test.cpp files; its other sources go into it too. The
# program and its tests take the last part of the folder's name.
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     */*_test.cpp */*/*_test.cpp)
list(TRANSFORM test_files REPLACE "/[^/]*$" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders backends/cuda distributed)
if(NOT TAPER_BUILD_EXAMPLES)
  list(REMOVE_ITEM folders examples)
endif()

# Sources that several programs use.
function(add_test_library name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX _test.cpp$)
  add_library(${name} STATIC ${sources})
  taper_bundle(${name} ${sources})
  target_link_libraries(${name} PUBLIC taper_internals fmt::fmt GTest::gmock)
  target_compile_options(${name} PRIVATE -O0)
  set(shared_sources ${shared_sources} ${sources} PARENT_SCOPE)
endfunction()
add_test_library(operator_table ops/*.cpp)
add_test_library(random_programs compiler/programs/*.cpp)
add_test_library(pytorch_files formats/pt2/*.cpp)
add_test_library(fuzz_targets fuzz/targets/*.cpp)
target_link_libraries(fuzz_targets PUBLIC operator_table pytorch_files)

foreach(path IN LISTS folders)
  cmake_path(GET path FILENAME folder)
  file(GLOB sources CONFIGURE_DEPENDS ${path}/*.cpp)
  list(REMOVE_ITEM sources ${shared_sources})
  add_executable(${folder}_tests ${sources})
  taper_bundle(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE taper::taper fmt::fmt GTest::gmock GTest::gtest_main)
  if(NOT folder IN_LIST public_folders)
    target_link_libraries(${folder}_tests PRIVATE taper_internals)
  endif()
  add_dependencies(${folder}_tests taper_z3)
  # Optimizing assertions takes far longer than running them.
  target_compile_options(${folder}_tests PRIVATE -O0)
  if(CMAKE_BUILD_TYPE STREQUAL Sanitize AND folder STREQUAL ops)
    # A process for each of these many short tests would spend minutes on starting ASan.
    foreach(part RANGE 7)
      add_test(NAME ops.part_${part} COMMAND ops_tests --gtest_brief=1)
      set_tests_properties(ops.part_${part} PROPERTIES
        ENVIRONMENT "${kernel_cache};GTEST_TOTAL_SHARDS=8;GTEST_SHARD_INDEX=${part}")
    endforeach()
  else()
    gtest_discover_tests(${folder}_tests TEST_PREFIX ${folder}. DISCOVERY_MODE PRE_TEST
                         PROPERTIES ENVIRONMENT ${kernel_cache})
  endif()
endforeach()
# A long run of random programs spends a third of its time in the generator otherwise.
target_compile_options(random_programs PRIVATE $<$<NOT:$<CONFIG:Quick>>:-O1>)
# These tests read their own line numbers. A whole program needs the option, as its files share
# inline functions.
target_compile_options(flow_tests PRIVATE -g1)
target_compile_options(fx_tests PRIVATE -g1)
target_compile_options(symbolic_tests PRIVATE -g1)
target_compile_options(shapes_tests PRIVATE -g1)
set_source_files_properties(ops/list_test.cpp PROPERTIES
  COMPILE_DEFINITIONS OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
set_source_files_properties(manual/page.cpp PROPERTIES
  COMPILE_DEFINITIONS DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")
target_link_libraries(cpu_tests PRIVATE OpenMP::OpenMP_CXX)
target_link_libraries(schedule_tests PRIVATE OpenMP::OpenMP_CXX)
target_link_libraries(random_programs PUBLIC OpenMP::OpenMP_CXX)
target_link_libraries(programs_tests PRIVATE random_programs)
target_link_libraries(fuzz_tests PRIVATE fuzz_targets)
target_link_libraries(ops_tests PRIVATE operator_table)
target_link_libraries(pt2_tests PRIVATE pytorch_files)
target_link_libraries(symbolic_tests PRIVATE taper_z3_objects)
add_subdirectory(backends/cuda)
add_subdirectory(distributed)
add_subdirectory(fuzz/fuzzer)
add_subdirectory(runtime)

if(TAPER_BUILD_EXAMPLES)
  target_link_libraries(examples_tests PRIVATE gpt_model)

  # The tests of whole programs are in Python, where PyTorch is the oracle.
  find_package(Python REQUIRED COMPONENTS Interpreter)

  add_executable(oracle_driver oracle/driver.cpp oracle/spatial.cpp)
  target_link_libraries(oracle_driver PRIVATE gpt_model)
  target_compile_options(oracle_driver PRIVATE -O0)
  set(name_rows functions.cpp layers.cpp optimizers.cpp table.cpp)
  list(TRANSFORM name_rows PREPEND oracle/names/)
  add_executable(oracle_names ${name_rows})
  target_link_libraries(oracle_names PRIVATE taper::taper)
  target_compile_options(oracle_names PRIVATE -O0)
  add_executable(oracle_operators oracle/operators.cpp)
  target_link_libraries(oracle_operators PRIVATE operator_table)
  target_compile_options(oracle_operators PRIVATE -O0)
  add_executable(xla_driver backends/stablehlo/driver.cpp)
  target_link_libraries(xla_driver PRIVATE gpt_model)
  target_compile_options(xla_driver PRIVATE -O0)
  add_executable(manual_potential manual/potential/main.cpp)
  target_link_libraries(manual_potential PRIVATE taper::taper)
  target_compile_options(manual_potential PRIVATE -O0)

  add_executable(c_driver c/driver.c)
  target_link_libraries(c_driver PRIVATE taper::taper m pthread)
  set_target_properties(c_driver PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(c_driver PRIVATE -pedantic)
  target_compile_definitions(c_driver PRIVATE _GNU_SOURCE)

  set(paths PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
            PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python/site)
  file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py */*/test_*.py)
  # Starting Dynamo takes longer than most of these tests, so they share one process.
  list(FILTER scripts EXCLUDE REGEX ^python/)
  foreach(script IN LISTS scripts ITEMS python)
    string(REGEX REPLACE "^(.*/)?([^/]*)/test_(.*)\\.py" "\\2.\\3" name ${script})
    add_test(NAME ${name} COMMAND Python::Interpreter -m pytest -q ${script}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT "${kernel_cache};${mpi_on_one_machine};TAPER_BUILD_DIR=${PROJECT_BINARY_DIR}"
      ENVIRONMENT_MODIFICATION "${paths}")
  endforeach()
endif()
