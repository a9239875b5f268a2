# The operator table and random programs give on the GPU what they give on the CPU.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_cuda_tests(agreement ${sources})
target_link_libraries(cuda_agreement_tests PRIVATE operator_table random_programs)
