add_library(turns OBJECT turns.cpp)
target_link_libraries(turns PRIVATE taper::taper fmt::fmt)

if(TAPER_BUILD_COMMAND)
  add_executable(suite_bench suite_bench.cpp)
  target_link_libraries(suite_bench PRIVATE turns taper_job gpt_model DNNL::dnnl
                                            OpenMP::OpenMP_CXX)
  add_executable(gpu_bench gpu_bench.cpp)
  target_link_libraries(gpu_bench PRIVATE turns taper_job gpt_model)
endif()

add_executable(gpt_bench gpt_bench.cpp)
target_link_libraries(gpt_bench PRIVATE turns gpt_model fmt::fmt)

add_executable(potential_bench potential_bench.cpp)
target_link_libraries(potential_bench PRIVATE turns taper::taper fmt::fmt)

add_executable(numerics_bench numerics_bench.cpp)
target_link_libraries(numerics_bench PRIVATE turns taper::taper fmt::fmt)

add_executable(graph_bench graph_bench.cpp)
target_link_libraries(graph_bench PRIVATE taper::taper fmt::fmt)

add_executable(call_bench call_bench.cpp)
target_link_libraries(call_bench PRIVATE taper::taper fmt::fmt)

add_executable(distributed_bench distributed_bench.cpp)
target_link_libraries(distributed_bench PRIVATE taper::distributed gpt_model fmt::fmt
                                                OpenMP::OpenMP_CXX)

add_executable(cuda_library_bench cuda_library_bench.cpp)
target_link_libraries(cuda_library_bench PRIVATE taper_internals fmt::fmt)
