# Added to environment.yml for the Python package, tests, linters and benchmarks.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch-cpu=2.14
  - nanobind>=2.12,<3
  - scikit-build-core
  - pip
  - transformers
  - safetensors
  - numpy
  - pytest
  - gtest
  - gfortran=15
  - clang=22
  - compiler-rt=22
  - clang-tools=22
  - clang-format=22
  - ruff
  - mypy
