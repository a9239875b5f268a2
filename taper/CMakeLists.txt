file(GLOB sources CONFIGURE_DEPENDS */*.cpp */*/*.cpp)
list(FILTER sources EXCLUDE REGEX "/distributed/[^/]*$")
add_library(taper SHARED ${sources})
add_library(taper::taper ALIAS taper)
taper_bundle(taper ${sources})
# Before 1.0, each minor version may break the binary interface.
set_target_properties(taper PROPERTIES VERSION ${PROJECT_VERSION}
                                       SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                                       INSTALL_RPATH_USE_LINK_PATH ON)

target_compile_features(taper PUBLIC cxx_std_20)
target_include_directories(taper PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(taper SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${XXHASH_INCLUDE_DIR})
target_compile_options(taper PRIVATE -fno-semantic-interposition)
target_link_libraries(taper PRIVATE fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
                                    DNNL::dnnl sleef::sleef z3::libz3 ${XXHASH_LIBRARY}
                                    ZLIB::ZLIB ${TAPER_LLVM_LIBRARIES})
# LLVM stays private, so that a process may hold another copy. The build id keys the disk cache.
target_link_options(taper PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections
                                  LINKER:-Bsymbolic-functions LINKER:--build-id)
