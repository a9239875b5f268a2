find_package(Python 3.13 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir COMMAND_ERROR_IS_FATAL ANY
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.12 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(taper_python NB_SUPPRESS_WARNINGS ${sources})
taper_bundle(taper_python ${sources})
target_link_libraries(taper_python PRIVATE taper::taper)
add_dependencies(taper_python taper_z3)
target_include_directories(taper_python SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

# With this folder on PYTHONPATH, the package is as good as installed, and edits take effect at once.
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)
set_target_properties(taper_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN
                                              LIBRARY_OUTPUT_DIRECTORY ${site}/taper)
set(metadata ${site}/taper_ml.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: taper-ml\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\ntaper = taper:backend\n")
file(MAKE_DIRECTORY ${site}/taper)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} taper/*.py* taper/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${site}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  set_property(TARGET taper PROPERTY VERSION)  # A wheel cannot hold links.
  # The wheel has no copies of the dependencies, as it shares OpenMP with PyTorch.
  set_property(TARGET taper taper_lapack taper_z3 PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS taper_python taper taper_lapack taper_z3 LIBRARY DESTINATION taper
          COMPONENT python NAMELINK_SKIP)
endif()
