file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_cuda_tests(library ${sources})

# Where NVIDIA's headers are installed, the build compares Taper's declarations with them.
find_path(TAPER_CUDA_HEADERS cublasLt.h PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(TAPER_CUDA_HEADERS)
  target_include_directories(cuda_library_tests SYSTEM PRIVATE ${TAPER_CUDA_HEADERS})
endif()
