# A project of its own, so that building Taper needs no Fortran compiler. See docs/c-api.md.
cmake_minimum_required(VERSION 3.25)
project(dynamics LANGUAGES Fortran)

find_package(taper 0.1 REQUIRED)
add_executable(dynamics main.f90)
target_link_libraries(dynamics PRIVATE taper::fortran)
