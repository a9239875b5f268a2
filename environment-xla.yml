# XLA, on which the tests run exported StableHLO. It conflicts with PyTorch, so it stands apart.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - jax=0.9
  - jaxlib=0.9.*=cpu*
  - safetensors
