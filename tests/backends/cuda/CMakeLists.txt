# Each program here is named cuda_*_tests, and runs on whichever driver it finds. The tests give it
# the simulator, and gpu-check a real one.
add_subdirectory(simulator)

function(add_cuda_tests name)
  set(program cuda_${name}_tests)
  add_executable(${program} ${ARGN})
  taper_bundle(${program} ${ARGN})
  target_link_libraries(${program} PRIVATE taper_internals fmt::fmt GTest::gmock GTest::gtest_main
                                           ${CMAKE_DL_LIBS})
  target_compile_options(${program} PRIVATE -O0)
  add_dependencies(${program} cuda_simulator)
  add_test(NAME cuda.${name} COMMAND ${program} --gtest_brief=1)
  set_tests_properties(cuda.${name} PROPERTIES ENVIRONMENT ${kernel_cache} ENVIRONMENT_MODIFICATION
                       LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_simulator>)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_cuda_tests(device ${sources})
add_subdirectory(agreement)
add_subdirectory(codegen)
add_subdirectory(library)

if(TARGET gpu_bench)
  include(gpu_check/archive.cmake)
endif()
