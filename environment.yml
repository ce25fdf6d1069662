# The private environment that ./circuitsweep and tests/run build in.
name: circuitsweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - cmake
  - ninja
  - ccache
  - libtorch >=2.13 cpu*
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
  - clang-tools=22
  - clang-22 # the compiler headers that clang-tidy needs
  - ruff
  - mypy
  - shellcheck
