# environment.yml with CUDA 13.0 and NCCL, and without the linters.
name: circuitsweep-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - cmake
  - ninja
  - ccache
  - onednn=*=omp*
  - openmpi>=5
  - hdf5=*=nompi*
  - highfive
  - nlohmann_json
  - yaml-cpp
  - cli11
  - fmt
  - xxhash
  - libzip
  - libutf8proc
  - oniguruma=6.9.10 # its Unicode tables match those of the `tokenizers` library
  - libcurl
  - openssl
  - libarrow
  - libparquet
  - simdjson
  - gtest
  - gmock
  - libtorch >=2.10 cuda130*
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-libraries-dev
  - cuda-nvtx-dev
  - nccl
