add_executable(gpt_bench gpt_bench.cpp)
target_link_libraries(gpt_bench PRIVATE gpt_model fmt::fmt)
