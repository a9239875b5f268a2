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
src:*/unity_aten_*
src:*/unity_base_*
src:*/unity_by_name_*
src:*/unity_fx_*
src:*/unity_io_*
src:*/unity_ops_*
src:*/unity_pt2_*
src:*/unity_symbolic_*
")
target_compile_options(taper PRIVATE -fsanitize=fuzzer-no-link
                       -fsanitize-coverage-allowlist=${CMAKE_CURRENT_BINARY_DIR}/guiding.txt)
