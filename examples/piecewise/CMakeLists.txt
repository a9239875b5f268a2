add_executable(piecewise main.cpp)
target_link_libraries(piecewise PRIVATE gpt_model fmt::fmt)
add_dependencies(taper_programs piecewise)
