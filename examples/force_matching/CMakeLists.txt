add_executable(force_matching main.cpp)
target_link_libraries(force_matching PRIVATE taper::taper fmt::fmt)
add_dependencies(taper_programs force_matching)
