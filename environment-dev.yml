# Added to environment.yml for tests, linters and benchmarks. PyTorch is only their oracle.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch-cpu=2.14
  - safetensors
  - numpy
  - pytest
  - gtest
  - clang=22
  - clang-tools=22
  - clang-format=22
  - ruff
  - mypy
