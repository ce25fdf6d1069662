# The CUDA library, which the program loads at run time (gpu/runtime.h). It uses no other layer's objects, so
# this folder is also a project by itself: one build of the program serves every version of CUDA.
cmake_minimum_required(VERSION 4.4)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_ARCHITECTURES 80)  # for CMake's own test of the compiler
project(circuitsweep_cuda LANGUAGES CXX CUDA)
set(checkout ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(${checkout}/cmake/targets.cmake)
find_package(CUDAToolkit 12.9 REQUIRED)

# A driver cannot compile the PTX of a newer toolkit, so every card gets machine code. The last entry also gives
# PTX, for cards that do not exist yet.
set(architectures 75-real 80-real 90-real 100-real 120)
if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
  list(PREPEND architectures 70-real)
endif()
set(CIRCUITSWEEP_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile for")

add_library(circuitsweep_cuda MODULE backend.cpp card.cpp nccl.cpp runtime.cpp kernels.cu)
circuitsweep_configure_cuda(circuitsweep_cuda)
set_target_properties(circuitsweep_cuda PROPERTIES
  OUTPUT_NAME circuitsweep_cuda${CUDAToolkit_VERSION_MAJOR}
  CUDA_ARCHITECTURES "${CIRCUITSWEEP_CUDA_ARCHITECTURES}"
  CUDA_RUNTIME_LIBRARY None)
target_compile_options(circuitsweep_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--threads=4;-Wno-deprecated-gpu-targets>")
# nvcc's host compiler is an older GCC, whose libraries must stay off the link line.
set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES "")
set(CMAKE_CUDA_IMPLICIT_LINK_LIBRARIES "")
# A PyTorch wheel brings an NCCL, which serves unless CMAKE_PREFIX_PATH has one.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${torch_prefix}/../nvidia/nccl/include REQUIRED)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${torch_prefix}/../nvidia/nccl/lib REQUIRED)
target_include_directories(circuitsweep_cuda SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(circuitsweep_cuda PRIVATE CUDA::cudart_static CUDA::cublas ${NCCL_LIBRARY})
