# What building and running Taper needs. Tests, linters and benchmarks add environment-dev.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=15
  - gcc=15
  - cmake
  - ninja
  - ccache
  - mold
  - llvmdev=22.1.0
  - zlib
  - zstd
  - libxml2-devel
  - onednn=3.13.*=omp*
  - _openmp_mutex=*=*_llvm
  - openblas=0.3.34=openmp*
  - sleef
  - z3-solver
  - nlohmann_json
  - fmt=12.1
  - cli11
  - xxhash
  - indicators
  - openmpi=5
  - python=3.13
  - pip
