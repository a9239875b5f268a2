# Fills `folder` with `programs`, the libraries that they need beyond the system's, and the scripts.
# `internals` is the libtaper that the tests link, which serves the other programs too. It opens
# `module` for linear algebra.
cmake_policy(VERSION 3.25)
string(REPLACE , ";" programs ${programs})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
     CONFLICTING_DEPENDENCIES_PREFIX conflicts POST_EXCLUDE_REGEXES "^/lib" "^/usr/lib")
foreach(name IN LISTS conflicts_FILENAMES)
  list(GET conflicts_${name} 0 first)
  list(APPEND libraries ${first})
endforeach()

file(REMOVE_RECURSE ${folder})
function(add_stripped subfolder)
  file(MAKE_DIRECTORY ${folder}/${subfolder})
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME name)
    execute_process(COMMAND ${strip} -o ${folder}/${subfolder}/${name} ${file}
                    COMMAND_ERROR_IS_FATAL ANY)
    # So that a rehearsal cannot find the build's libraries in place of these.
    file(RPATH_REMOVE FILE ${folder}/${subfolder}/${name})
  endforeach()
endfunction()
add_stripped(bin ${programs})
list(FILTER libraries EXCLUDE REGEX "/libtaper\\.so[.0-9]*$")
add_stripped(lib ${libraries} ${internals} ${module})

file(GLOB scripts ${source}/bench/*.py)
file(COPY ${scripts} DESTINATION ${folder}/bench)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/run ${source}/LICENSE DESTINATION ${folder})
