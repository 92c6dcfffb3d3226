# The whole product, on LibTorch for the CPU. docs/install.md says how to build and install it.
package:
  name: meshwright
  version: 0.1.0

source:
  path: ../..

build:
  script:
    - >-
      cmake -S . -B conda-build -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=$PREFIX
      -DCMAKE_PREFIX_PATH=$PREFIX -DPython_EXECUTABLE=$PYTHON
      -DMESHWRIGHT_TESTS=OFF -DMESHWRIGHT_GUI=ON -DMESHWRIGHT_PYTHON=ON
      -DMESHWRIGHT_PYTHON_DIR=${SP_DIR#$PREFIX/}/meshwright
    - cmake --build conda-build --target install --parallel $CPU_COUNT
    - cd $PREFIX/share
    - mkdir -p bash-completion/completions fish/vendor_completions.d
    - ../bin/meshwright completion bash > bash-completion/completions/meshwright
    - ../bin/meshwright completion fish > fish/vendor_completions.d/meshwright.fish

requirements:
  build:
    - gxx_linux-64 14.4.*
    - sysroot_linux-64 2.28.*
    - cmake >=3.25
    - ninja
  host:
    - libtorch 2.14.* cpu_mkl*
    - libboost-devel
    - yaml-cpp 0.8.*
    - cli11
    - fmt 12.1.*
    - nlohmann_json
    - tomlplusplus 3.3.*
    - icu
    - python 3.13.*
    - nanobind 2.12.*
    - imgui 1.92.3.*
    - implot 0.17.*
    - glfw
    - libgl-devel
    - libpng
    - zlib
    - font-ttf-dejavu-sans-mono
    - font-ttf-ubuntu
  run:
    - python
    - libtorch * cpu_mkl*
    - ${{ pin_compatible('imgui', upper_bound='x.x.x') }}
    - ${{ pin_compatible('implot', upper_bound='x.x') }}
  ignore_run_exports:
    from_package:
      - libboost-devel  # Only its headers are used.

tests:
  - script:
      - meshwright plan $PREFIX/share/meshwright/examples/llama3-8b-one-node.yaml --top 1
      - meshwright check $PREFIX/share/meshwright/examples/tiny-four-ranks.yaml --numeric on
      - meshwright run $PREFIX/share/meshwright/examples/tiny-four-ranks.yaml --verify --steps 1
  - python:
      imports: [meshwright]
      pip_check: false

about:
  summary: Plan, check and run the parallel layout of a large model
