# ONNX Runtime, a peer in the benchmarks, and a PyTorch that exports to it. It conflicts with the
# PyTorch of environment-dev.yml, so it stands apart.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - onnxruntime=1.24.*=*cpu*
  - onnx
  - pytorch-cpu=2.10
