cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(TAPER_URL)
  include(FetchContent)
  FetchContent_Declare(taper GIT_REPOSITORY ${TAPER_URL} GIT_TAG main)
  FetchContent_MakeAvailable(taper)
else()
  find_package(taper ${TAPER_VERSION} REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE taper::taper)

if(ON_RANKS)
  add_executable(ranks ranks.cpp)
  target_link_libraries(ranks PRIVATE taper::distributed)
endif()
