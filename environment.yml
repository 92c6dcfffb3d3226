# What ./dev installs on first use. Versions are pinned because the compiler, LibTorch and the
# linters must agree from one machine to the next.
name: meshwright
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja
  - ccache
  # Libraries
  - libtorch=2.14.1=cpu_mkl*
  - libboost-devel=1.91
  - yaml-cpp=0.8
  - catch2=3.16
  - cli11=2.7
  - fmt=12.1
  - nlohmann_json=3.12
  - tomlplusplus=3.3
  - icu
  - nanobind=2.12
  # The explorer. ImPlot 0.17 is built against this ImGui.
  - imgui=1.92.3
  - implot=0.17
  - glfw=3.5
  - libgl-devel
  - libpng
  - zlib
  - font-ttf-dejavu-sans-mono
  - font-ttf-ubuntu
  # Lint. clang-tidy needs the compiler's own headers, which only clang-22 brings.
  - clang-tools=22.1.0
  - clang-22=22.1.0
  - ruff=0.16
  - mypy=1.20
  # End-to-end tests, and the peers that tests and benchmarks compare with
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
  - jsonschema
  - pytest
  - pytorch-lightning=2.6
  - pyyaml
  - types-pyyaml
  - safetensors
  - transformers=5.9
  - accelerate
  - diffusers=0.35
