# Everything that building, running and testing need. `./dev` installs it on first use.
name: waferloom
channels:
  - conda-forge
dependencies:
  # Frameworks
  - python=3.12
  - pytorch=2.13.0=cpu_mkl*
  - libtorch=2.13.0=cpu_mkl*
  - mkl=2026.1.0
  - mlir=21.1.8
  - llvmdev=21.1.8
  - zlib=1.3.2
  - libxml2-devel=2.15.4 # LLVM's CMake package looks for it
  # Build
  - gcc_linux-64=14.4.0
  - gxx_linux-64=14.4.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - lld=22.1.6
  - pybind11=3.0.4
  - scikit-build-core=1.1.1 # builds the wheel
  # Libraries
  - tbb-devel=2023.1.0
  - yaml-cpp=0.8.0
  - spdlog=1.17.0
  - fmt=12.1.0
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - hdf5=2.2.0=nompi*
  - highfive=3.3.0
  - lz4-c=1.10.0 # the vendor's checkpoints are compressed with it
  - libcrc32c=1.1.2 # TensorBoard's checksum
  - pcre2=10.47 # tokenizers split text by Unicode patterns
  - jemalloc=5.3.0
  # Tests
  - gtest=1.17.0
  - gmock=1.17.0
  - lit=22.1.1
  - h5py=3.16.0
  - jsonschema=4.26.0
  - pyyaml=6.0.3
  - transformers=5.17.0
  - torchvision=0.28.0
  - safetensors=0.8.0
  - pytest=9.1.1
  - pip
  - pip:
      - expecttest==0.3.0 # PyTorch's OpInfo database imports it
      - playwright==1.66.1 # drives the system's Chromium through the report's page
