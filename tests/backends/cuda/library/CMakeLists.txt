file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cuda_library_tests ${sources})
taper_bundle(cuda_library_tests ${sources})
target_link_libraries(cuda_library_tests PRIVATE taper::taper fmt::fmt GTest::gmock GTest::gtest_main)
target_compile_options(cuda_library_tests PRIVATE -O0)
add_dependencies(cuda_library_tests cuda_simulator)
add_test(NAME cuda.library COMMAND cuda_library_tests --gtest_brief=1)
set_tests_properties(cuda.library PROPERTIES ENVIRONMENT ${kernel_cache} ENVIRONMENT_MODIFICATION
                     LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_simulator>)

# Where NVIDIA's headers are installed, the build compares Taper's declarations with them.
find_path(TAPER_CUDA_HEADERS cublasLt.h PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(TAPER_CUDA_HEADERS)
  target_include_directories(cuda_library_tests SYSTEM PRIVATE ${TAPER_CUDA_HEADERS})
endif()
