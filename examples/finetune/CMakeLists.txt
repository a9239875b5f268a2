add_executable(finetune main.cpp)
target_link_libraries(finetune PRIVATE taper::taper fmt::fmt)
add_dependencies(taper_programs finetune)
