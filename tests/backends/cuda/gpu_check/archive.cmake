# The target gpu_check_folder gathers what `./dev package gpu-check` packs, in build/PRESET/gpu-check.
set(programs cuda_library_bench gpu_bench)
get_directory_property(folders SUBDIRECTORIES)
foreach(folder IN LISTS folders CMAKE_CURRENT_SOURCE_DIR)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "^cuda_.*_tests$")
  list(APPEND programs ${targets})
endforeach()
list(TRANSFORM programs REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
list(JOIN files , files)
add_custom_target(gpu_check_folder
  COMMAND ${CMAKE_COMMAND} -Dprograms=${files} -Dsource=${PROJECT_SOURCE_DIR}
          -Dfolder=${PROJECT_BINARY_DIR}/gpu-check -Dstrip=${CMAKE_STRIP}
          -Dinternals=$<TARGET_SONAME_FILE:taper_internals_library>
          -Dmodule=$<TARGET_FILE:taper_lapack>
          -P ${CMAKE_CURRENT_LIST_DIR}/gather.cmake
  DEPENDS ${programs} VERBATIM)
