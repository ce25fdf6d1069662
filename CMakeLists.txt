cmake_minimum_required(VERSION 3.25)
project(circuitsweep VERSION 0.1.0 LANGUAGES C CXX)

option(CIRCUITSWEEP_TESTS "Build the tests and benchmarks" ON)
option(CIRCUITSWEEP_CUDA "Build the CUDA kernels and NCCL; needs a LibTorch with CUDA" OFF)
option(CIRCUITSWEEP_FUZZ "Build only the libFuzzer program, with sanitizers; needs Clang" OFF)
option(CIRCUITSWEEP_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/targets.cmake)

find_package(Threads REQUIRED)
include(cmake/torch.cmake)
find_package(dnnl QUIET)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

if(CIRCUITSWEEP_FUZZ)
  include(cmake/fuzz.cmake)
  return()
endif()

# From the bottom up: a layer uses only those before it (docs/architecture.md).
set(layers base model circuit data kernels engine store cluster stats library sweep report cli)
foreach(layer IN LISTS layers)
  add_subdirectory(src/${layer})
endforeach()

include(cmake/install.cmake)

if(CIRCUITSWEEP_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  foreach(folder IN ITEMS support ${layers} slurm bench fuzz)
    add_subdirectory(tests/${folder})
  endforeach()
endif()
