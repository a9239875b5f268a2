# Each program here is named cuda_*_tests, and runs on whichever driver it finds. The tests give it
# the simulator, and gpu-check a real one.
add_subdirectory(simulator)
add_subdirectory(codegen)
add_subdirectory(library)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cuda_device_tests ${sources})
taper_bundle(cuda_device_tests ${sources})
target_link_libraries(cuda_device_tests PRIVATE taper::taper fmt::fmt GTest::gmock GTest::gtest_main
                                                ${CMAKE_DL_LIBS})
target_compile_options(cuda_device_tests PRIVATE -O0)
add_dependencies(cuda_device_tests cuda_simulator)
add_test(NAME cuda.device COMMAND cuda_device_tests --gtest_brief=1)
set_tests_properties(cuda.device PROPERTIES ENVIRONMENT ${kernel_cache} ENVIRONMENT_MODIFICATION
                     LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_simulator>)

if(TARGET gpu_bench)
  include(gpu_check/archive.cmake)
endif()
