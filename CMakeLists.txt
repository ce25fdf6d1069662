cmake_minimum_required(VERSION 4.4)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")
project(circuitsweep VERSION 0.1.0 LANGUAGES C CXX)

option(CIRCUITSWEEP_TESTS "Build the tests and benchmarks" ON)
option(CIRCUITSWEEP_CUDA "Also build the CUDA library, which the program loads to use GPUs" OFF)
option(CIRCUITSWEEP_FUZZ "Build only the libFuzzer program, with sanitizers; needs Clang" OFF)

if(NOT CIRCUITSWEEP_FUZZ AND NOT (CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16))
  message(FATAL_ERROR "circuitsweep needs GCC 16 or later, not ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})  # where programs find the CUDA library

# Each layer compiles as one translation unit, because the libraries' headers take most of a file's time. So two
# files of a layer cannot use one name for different things, even in unnamed namespaces.
option(CMAKE_UNITY_BUILD "Compile each target as one translation unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

include(cmake/targets.cmake)

# Some packages set this later on. The flag would then appear in the second configuration, and rebuild everything.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
include(cmake/torch.cmake)
find_package(dnnl QUIET)
find_package(nlohmann_json REQUIRED)

if(CIRCUITSWEEP_FUZZ)
  include(cmake/fuzz.cmake)
  return()
endif()

# From the bottom up: a layer uses only those before it (docs/architecture.md).
set(layers base model circuit tokenizer readers tasks data gpu kernels engine discover store cluster stats library job plan results schedule run tables page cli)
foreach(layer IN LISTS layers)
  add_subdirectory(src/${layer})
endforeach()

if(CIRCUITSWEEP_CUDA)
  add_subdirectory(src/cuda)
  add_dependencies(circuitsweep circuitsweep_cuda)
endif()

include(cmake/install.cmake)

if(CIRCUITSWEEP_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  add_subdirectory(tests/support)
  file(GLOB lists RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS tests/*/CMakeLists.txt)
  list(TRANSFORM lists REPLACE /CMakeLists.txt "" OUTPUT_VARIABLE folders)
  list(REMOVE_ITEM folders tests/support)
  foreach(folder IN LISTS folders)
    add_subdirectory(${folder})
  endforeach()
endif()
