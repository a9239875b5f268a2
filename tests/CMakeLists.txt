find_package(GTest REQUIRED)
include(GoogleTest)

# One program for each folder that holds *_test.cpp files; its other sources go into it too.
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM test_files REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)

foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE taper::taper fmt::fmt GTest::gmock GTest::gtest_main)
  # Optimizing assertions takes far longer than running them.
  target_compile_options(${folder}_tests PRIVATE -O0)
  gtest_discover_tests(${folder}_tests TEST_PREFIX ${folder}. DISCOVERY_MODE PRE_TEST
                       PROPERTIES ENVIRONMENT TAPER_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache)
endforeach()
