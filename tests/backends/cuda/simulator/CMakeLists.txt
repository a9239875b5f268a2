# A stand-in for NVIDIA's driver. Programs find it when its folder is on LD_LIBRARY_PATH.
file(GLOB sources CONFIGURE_DEPENDS *.cpp driver/*.cpp instructions/*.cpp machine/*.cpp ptx/*.cpp)
add_library(cuda_simulator SHARED ${sources})
taper_bundle(cuda_simulator ${sources})
target_include_directories(cuda_simulator PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(cuda_simulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-simulator
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Every build type needs its speed. Registers are read as any type, and integers wrap around.
target_compile_options(cuda_simulator PRIVATE
  -O3 -fno-strict-aliasing -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math)
# Its state must outlive any static object that still frees device memory at exit.
target_link_options(cuda_simulator PRIVATE LINKER:-z,nodelete)

include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"x86-64-v3\"); }" HAS_X86_64_V3)
if(HAS_X86_64_V3)
  target_compile_options(cuda_simulator PRIVATE -march=x86-64-v3)
endif()

# These tests use only the driver's interface, so they also hold a real GPU to the same results.
file(GLOB sources CONFIGURE_DEPENDS tests/*.cpp)
add_executable(cuda_simulator_tests ${sources})
taper_bundle(cuda_simulator_tests ${sources})
add_dependencies(cuda_simulator_tests cuda_simulator)
target_include_directories(cuda_simulator_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cuda_simulator_tests PRIVATE GTest::gmock GTest::gtest_main ${CMAKE_DL_LIBS})
target_compile_options(cuda_simulator_tests PRIVATE -O0 -frounding-math)
add_test(NAME cuda.simulator COMMAND cuda_simulator_tests --gtest_brief=1)
set_tests_properties(cuda.simulator PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_simulator>)
