# What ./dev --cuda installs on first use. LibTorch and GCC are the oldest releases that Meshwright
# supports, so this build also proves those limits.
name: meshwright-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx_linux-64=12.2
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja
  - ccache
  # Libraries
  - libtorch=2.10.0=cuda130_mkl*
  - libboost-devel=1.91
  - yaml-cpp=0.8
  - catch2=3.16
  - cli11=2.7
  - fmt=12.1
  - nlohmann_json=3.12
  - tomlplusplus=3.3
  - icu
  # CUDA. LibTorch's CMake package and headers ask for all of these.
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  - nccl
  # End-to-end tests
  - python=3.13
  - jsonschema
  - pytest
  - pyyaml
