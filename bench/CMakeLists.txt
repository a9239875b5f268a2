add_executable(gpt_bench gpt_bench.cpp)
target_link_libraries(gpt_bench PRIVATE gpt_model fmt::fmt)

add_executable(graph_bench graph_bench.cpp)
target_link_libraries(graph_bench PRIVATE taper::taper fmt::fmt)
