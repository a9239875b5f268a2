set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(distributed_tests main.cpp ${sources})
taper_bundle(distributed_tests main.cpp ${sources})
target_link_libraries(distributed_tests PRIVATE taper::distributed operator_table GTest::gmock)
target_compile_options(distributed_tests PRIVATE -O0)

add_executable(distributed_faults faults.cpp)
target_link_libraries(distributed_faults PRIVATE taper::distributed MPI::MPI_CXX)
target_compile_options(distributed_faults PRIVATE -O0)

function(add_job name ranks filter)
  set(launcher ${MPIEXEC_EXECUTABLE} --oversubscribe --bind-to none -n ${ranks})
  if(ranks EQUAL 1)
    set(launcher)
  endif()
  add_test(NAME distributed.${name} COMMAND ${launcher} $<TARGET_FILE:distributed_tests>
                                            --gtest_filter=${filter})
  # Open MPI leaks from libraries that it has unloaded by the end, which no suppression can name.
  # Its hooks for memory overwrite the code of ASan's.
  set(for_sanitizers LSAN_OPTIONS=detect_leaks=0 OMPI_MCA_memory=^patcher)
  set_tests_properties(distributed.${name} PROPERTIES
    ENVIRONMENT "${kernel_cache};${mpi_on_one_machine};${for_sanitizers}")
endfunction()

add_job(two_ranks 2 -Table/*)
if(NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
  add_job(no_launcher 1 -Table/*)
  add_job(three_ranks 3 -Table/*)
  add_job(four_ranks 4 -Table/*)
  add_job(operators 3 Table/*)
endif()
