# Runs at install time. Installs `headers`, which are relative to `source_dir`, and all that they
# reach. The rest of the tree is not for users, and includes Taper's dependencies.
cmake_policy(VERSION 3.25)
cmake_path(ABSOLUTE_PATH include_dir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})

set(installed)
while(headers)
  list(POP_FRONT headers header)
  if(NOT header IN_LIST installed)
    cmake_path(GET header PARENT_PATH folder)
    file(INSTALL ${source_dir}/${header} DESTINATION ${include_dir}/${folder} MESSAGE_NEVER)
    list(APPEND installed ${header})
    file(STRINGS ${source_dir}/${header} includes REGEX "^#include \"")
    list(TRANSFORM includes REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(APPEND headers ${includes})
  endif()
endwhile()
