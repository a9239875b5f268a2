# Compiles the given sources of a target in bundles of neighbours from one folder. Headers cost more
# than most sources do, so this makes building and linting about three times as fast. The price:
# names in the unnamed namespaces of one folder must differ.
function(taper_bundle target)
  set(bundle_size 8)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TAPER_BUNDLE_SOURCES}
                                             UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    if(NOT DEFINED count_${folder})
      set(count_${folder} 0)
    endif()
    math(EXPR bundle "${count_${folder}} / ${bundle_size}")
    math(EXPR count_${folder} "${count_${folder}} + 1")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${bundle})
  endforeach()
endfunction()
