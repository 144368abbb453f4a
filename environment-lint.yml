# The linters. They live apart because LLVM 21 pins clang-tidy to 21, and 22 is several times faster.
name: waferloom-lint
channels:
  - conda-forge
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.5 # the built-in headers that clang-tidy needs
  - shellcheck=0.11.0
  - biome=2.4.10 # for the report's page
  - ruff=0.16.9
  - python=3.12
  - mypy=1.20.0
