add_executable(saved_step_runner runner/main.cpp)
target_link_libraries(saved_step_runner PRIVATE taper_internals fmt::fmt)
target_compile_options(saved_step_runner PRIVATE -O0)

# The runtime, all that it depends on and the CPU's loader need no LLVM, Z3 or oneDNN: the library's
# own objects for these parts link without them, or the build fails.
set(runtime_parts "(core|ops|autograd|runtime|backends.cpu.(lapack|loader))")
set(runtime_objects "taper.dir/[./]*(Unity/unity_taper_)?${runtime_parts}[/_]")
add_library(runtime_alone MODULE runner/alone.cpp
            "$<FILTER:$<TARGET_OBJECTS:taper>,INCLUDE,${runtime_objects}>"
            ${PROJECT_SOURCE_DIR}/taper/backends/cpu/codegen/isa.cpp
            ${PROJECT_SOURCE_DIR}/taper/backends/cpu/codegen/math_library.cpp
            ${PROJECT_SOURCE_DIR}/taper/backends/cpu/parallel.cpp
            ${PROJECT_SOURCE_DIR}/taper/backends/cpu/threads.cpp)
target_include_directories(runtime_alone PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(runtime_alone PRIVATE fmt::fmt OpenMP::OpenMP_CXX sleef::sleef ${XXHASH_LIBRARY})
target_link_options(runtime_alone PRIVATE $<TARGET_PROPERTY:taper,LINK_OPTIONS>
                                          LINKER:--no-gc-sections,--no-undefined)

add_dependencies(runtime_tests saved_step_runner)
target_compile_definitions(runtime_tests PRIVATE STEP_RUNNER="$<TARGET_FILE:saved_step_runner>")
