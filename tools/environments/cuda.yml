# A CUDA toolkit for a machine that has none: CUDA_HOME=$(tools/environment cuda). It brings no host
# compiler, since nvcc is given the one in environment.yml.
name: shoal-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-cudart-dev=13.0.96
  - cuda-nvcc-impl=13.0.88
  - cuda-nvtx-dev=13.0.85
  - libcublas-dev=13.1.0.3
  - libcudnn-dev=9.20.0.48
  - nccl=2.29.3.1
