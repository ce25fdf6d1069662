# LibTorch and, if asked for, CUDA.
if(CIRCUITSWEEP_CUDA)
  # Machine code for Ampere and Hopper; the driver compiles the PTX for other cards from Turing on.
  set(CIRCUITSWEEP_CUDA_ARCHITECTURES "75-virtual;80-real;90" CACHE STRING "The GPUs to compile for")
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  # Without a list, LibTorch's package looks for a GPU, which a login node lacks.
  set(TORCH_CUDA_ARCH_LIST 9.0)
  unset(CMAKE_CUDA_ARCHITECTURES CACHE)
  set(given_cuda_flags "${CMAKE_CUDA_FLAGS}")
endif()

find_package(Torch 2.10 REQUIRED)  # the newest that conda-forge builds with CUDA 13
# First on the run-time path, since the prefix of the other libraries may hold another LibTorch.
add_link_options("LINKER:-rpath,${TORCH_INSTALL_PREFIX}/lib")
# A wheel's libtorch.so exports a std::filesystem::remove_all that crashes, so the real one is linked first.
add_link_options("LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")

if(CIRCUITSWEEP_CUDA)
  if(NOT TARGET torch_cuda)
    message(FATAL_ERROR "CIRCUITSWEEP_CUDA is on, but the LibTorch in ${Torch_DIR} has no CUDA support")
  endif()
  # nvcc's host compiler is an older GCC, whose libraries must stay off the link line. Targets name CUDA::cudart.
  set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES "")
  set(CMAKE_CUDA_IMPLICIT_LINK_LIBRARIES "")
  # The package overwrites these two with LibTorch's values, which the kernels do not need.
  set(CMAKE_CUDA_FLAGS "${given_cuda_flags}")
  set(CMAKE_CUDA_ARCHITECTURES ${CIRCUITSWEEP_CUDA_ARCHITECTURES})
endif()
