find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(dnnl REQUIRED)
find_package(sleef REQUIRED)
find_package(Z3 REQUIRED CONFIG)
find_package(ZLIB REQUIRED)

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

find_path(OPENBLAS_INCLUDE_DIR openblas_config.h REQUIRED)
find_library(OPENBLAS_ARCHIVE libopenblas.a REQUIRED)

find_package(LLVM 22.1 REQUIRED CONFIG)
llvm_map_components_to_libnames(TAPER_LLVM_LIBRARIES passes nativecodegen symbolize
                                bitreader linker nvptxcodegen nvptxdesc nvptxinfo)
