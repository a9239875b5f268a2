cmake_minimum_required(VERSION 3.25)
project(fit LANGUAGES CXX)

find_package(taper REQUIRED)
add_executable(fit main.cpp)
target_link_libraries(fit PRIVATE taper::taper)
