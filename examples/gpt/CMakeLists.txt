find_package(CLI11 REQUIRED)
find_package(indicators REQUIRED)

# The benchmark and the tests use the model too.
add_library(gpt_model STATIC decoder.cpp model.cpp)
target_link_libraries(gpt_model PUBLIC taper::taper)

add_executable(gpt checkpoint.cpp main.cpp options.cpp progress.cpp ranks.cpp text.cpp)
target_link_libraries(gpt PRIVATE gpt_model taper::distributed fmt::fmt CLI11::CLI11
                                  indicators::indicators)
add_dependencies(taper_programs gpt)

set_source_files_properties(text.cpp PROPERTIES
                            COMPILE_DEFINITIONS TAPER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Optimizing CLI11 takes longer than all its runs together.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0)
