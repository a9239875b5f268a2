# NVIDIA's assembler and libdevice, for the tests of the CUDA device. Taper builds without them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-tools
  - cuda-nvvm-tools
