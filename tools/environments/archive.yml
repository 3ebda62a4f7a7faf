# What tools/gpu-check builds its archive with.
name: shoal-archive
channels:
  - conda-forge
  - nodefaults
dependencies:
  - patchelf=0.19.2
  - python=3.13
