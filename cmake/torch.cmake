# Defines circuitsweep::torch, the CPU part of LibTorch, which is all that circuitsweep uses. LibTorch's own package
# would demand a CUDA toolkit beside a wheel that has CUDA, so only its version file is read, to find its folder.
find_package(Torch REQUIRED CONFIGS TorchConfigVersion.cmake)
set(Torch_VERSION ${PACKAGE_VERSION})
if(Torch_VERSION VERSION_LESS 2.10)
  message(FATAL_ERROR "circuitsweep needs LibTorch 2.10 or later, but ${Torch_DIR} has ${Torch_VERSION}")
endif()
get_filename_component(torch_prefix "${Torch_DIR}/../../.." ABSOLUTE)

if(NOT TARGET circuitsweep::torch)
  add_library(circuitsweep::torch INTERFACE IMPORTED)
  target_include_directories(circuitsweep::torch INTERFACE "${torch_prefix}/include")
  target_link_libraries(circuitsweep::torch INTERFACE "${torch_prefix}/lib/libtorch_cpu.so" "${torch_prefix}/lib/libc10.so")
  target_link_options(circuitsweep::torch INTERFACE
    # First on the run-time path, since the prefix of the other libraries may hold another LibTorch.
    "LINKER:-rpath,${torch_prefix}/lib"
    # A wheel exports a std::filesystem::remove_all that crashes, so the real one is linked first.
    "LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")
endif()
