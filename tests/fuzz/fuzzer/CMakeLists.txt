# Every build compiles the entry points, but only that of the fuzz preset can link them.
add_library(fuzzer_entry OBJECT entry.cpp)
target_link_libraries(fuzzer_entry PUBLIC fuzz_targets)
if(NOT CMAKE_BUILD_TYPE STREQUAL Fuzz)
  return()
endif()

add_executable(fuzzer)
target_link_libraries(fuzzer PRIVATE fuzzer_entry)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# ASan watches the whole library, but only these layers guide the search: the readers, and the
# operators' checks of their arguments. Coverage of the compiler would only slow it down.
file(CONFIGURE OUTPUT guiding.txt CONTENT "fun:*
src:*/unity_taper_compiler_fx_*
src:*/unity_taper_core_base_*
src:*/unity_taper_core_symbolic_*
src:*/unity_taper_formats_*
src:*/unity_taper_ops_*
")
target_compile_options(taper PRIVATE -fsanitize=fuzzer-no-link
                       -fsanitize-coverage-allowlist=${CMAKE_CURRENT_BINARY_DIR}/guiding.txt)
