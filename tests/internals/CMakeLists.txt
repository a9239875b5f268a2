# A second libtaper.so that exports its internals too, for the tests that call them. It is linked
# from the real one's objects, so nothing compiles twice, and has the same soname, so that
# libtaper_distributed.so and libtaper_z3.so use it once it is loaded.

find_program(TAPER_LLVM_OBJCOPY llvm-objcopy HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

# Code that was compiled for hidden symbols refers to them directly, which protected ones allow.
set(archive ${CMAKE_CURRENT_BINARY_DIR}/objects.a)
add_custom_command(
  OUTPUT ${archive}
  COMMAND ${CMAKE_COMMAND} -E rm -f ${archive}
  COMMAND ${CMAKE_AR} qcS ${archive} $<TARGET_OBJECTS:taper>
  COMMAND ${CMAKE_NM} --dynamic --defined-only --just-symbols $<TARGET_FILE:taper> > exported.txt
  COMMAND ${TAPER_LLVM_OBJCOPY} --skip-symbols=exported.txt --wildcard
          --set-symbol-visibility=_Z*5taper*=protected ${archive}
  DEPENDS taper
  COMMENT "Exposing the library's internals"
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(taper_internals_library SHARED ${archive})
target_link_libraries(taper_internals_library PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,${archive}>)
foreach(property VERSION SOVERSION LINK_OPTIONS LINK_DEPENDS LINK_LIBRARIES)
  get_property(value TARGET taper PROPERTY ${property})
  set_property(TARGET taper_internals_library APPEND PROPERTY ${property} ${value})
endforeach()
set_target_properties(taper_internals_library PROPERTIES OUTPUT_NAME taper LINKER_LANGUAGE CXX)
add_dependencies(taper_internals_library taper_z3)
foreach(module taper_lapack taper_z3)
  add_custom_command(TARGET taper_internals_library POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:${module}> $<TARGET_FILE_NAME:${module}>)
endforeach()

# What tests link. Link options precede libraries, so this one wins over a `taper::taper` that
# comes with another target. Only position-independent code can use protected data.
add_library(taper_internals INTERFACE)
set(library $<TARGET_FILE:taper_internals_library>)
target_link_options(taper_internals INTERFACE LINKER:-rpath,${CMAKE_CURRENT_BINARY_DIR}
                    LINKER:--push-state,--no-as-needed,${library},--pop-state)
target_link_libraries(taper_internals INTERFACE taper::taper)
target_compile_options(taper_internals INTERFACE -fPIC)
set_target_properties(taper_internals PROPERTIES INTERFACE_LINK_DEPENDS ${library})
add_dependencies(taper_internals taper_internals_library)
