# The CPU's tests of generated code run on the GPU too.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_cuda_tests(codegen ${sources} ../../cpu/kernel_trial.cpp ../../cpu/codegen_arithmetic_test.cpp
               ../../cpu/codegen_loops_test.cpp)
