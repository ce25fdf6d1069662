# LibTorch, of which targets link only torch_cpu. A LibTorch with CUDA serves too, if CMake finds its toolkit.
set(TORCH_CUDA_ARCH_LIST 9.0)  # Without a list, such a package looks for a GPU, which a login node lacks.
set(given_cuda_flags "${CMAKE_CUDA_FLAGS}")
find_package(Torch 2.10 REQUIRED)
set(CMAKE_CUDA_FLAGS "${given_cuda_flags}")  # The package adds its own, which src/cuda does not want.

# First on the run-time path, since the prefix of the other libraries may hold another LibTorch.
add_link_options("LINKER:-rpath,${TORCH_INSTALL_PREFIX}/lib")
# A wheel's libtorch.so exports a std::filesystem::remove_all that crashes, so the real one is linked first.
add_link_options("LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")
