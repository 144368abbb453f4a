# libFuzzer comes only with Clang. `./dev fuzz` installs it, and builds against the libraries of environment.yml.
name: waferloom-fuzz
channels:
  - conda-forge
dependencies:
  - clangxx=21.1.8
  - compiler-rt=21.1.8
  - llvm-tools=21.1.8 # llvm-symbolizer names the frames of a finding
