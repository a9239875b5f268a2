# The CPU's tests of generated code run on the GPU too.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(APPEND sources ../../cpu/kernel_trial.cpp ../../cpu/codegen_arithmetic_test.cpp
                    ../../cpu/codegen_loops_test.cpp)
add_executable(cuda_codegen_tests ${sources})
taper_bundle(cuda_codegen_tests ${sources})
target_link_libraries(cuda_codegen_tests PRIVATE taper::taper fmt::fmt GTest::gmock GTest::gtest_main)
target_compile_options(cuda_codegen_tests PRIVATE -O0)
add_dependencies(cuda_codegen_tests cuda_simulator)
add_test(NAME cuda.codegen COMMAND cuda_codegen_tests --gtest_brief=1)
set_tests_properties(cuda.codegen PROPERTIES ENVIRONMENT ${kernel_cache} ENVIRONMENT_MODIFICATION
                     LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_simulator>)
