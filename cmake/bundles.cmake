# Compiles the given sources of a target in bundles from one folder. Headers cost more than most
# sources do, so this makes building and linting about three times as fast. The price: names in the
# unnamed namespaces of one folder must differ.
#
# A source's bundle follows from its own name, so a new file changes one bundle, and ccache still
# has the others. Only a folder that doubles is bundled anew.
function(taper_bundle target)
  set(most_per_bundle 12)  # On average.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TAPER_BUNDLE_SOURCES}
                                             UNITY_BUILD_MODE GROUP)
  set(folders)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    cmake_path(GET relative PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(APPEND folders ${folder})
    list(APPEND sources_in_${folder} ${source})
  endforeach()
  list(REMOVE_DUPLICATES folders)

  foreach(folder IN LISTS folders)
    list(LENGTH sources_in_${folder} count)
    set(bundles 1)
    set(room ${most_per_bundle})
    while(room LESS count)
      math(EXPR bundles "2 * ${bundles}")
      math(EXPR room "2 * ${room}")
    endwhile()
    foreach(source IN LISTS sources_in_${folder})
      cmake_path(GET source FILENAME name)
      string(MD5 digest ${name})
      string(SUBSTRING ${digest} 0 4 digest)
      math(EXPR bundle "0x${digest} % ${bundles}")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${bundle})
    endforeach()
  endforeach()
endfunction()
