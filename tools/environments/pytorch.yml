# The peer that the parity tests and the benchmarks compare Shoal with.
name: shoal-pytorch
channels:
  - conda-forge
  - nodefaults
dependencies:
  - accelerate=1.13.0
  - datasets=5.0.1
  - pip
  - pytest=9.0.3
  - python=3.12
  - pytorch-cpu=2.13.0
  - scikit-learn=1.9.1
  - scipy=1.18.1
  - seqeval=1.2.2
  - timm=1.0.27
  - torchvision=0.28.0=cpu*
  - transformers=5.16.1
  # conda-forge has no release of these that works with this transformers.
  - pip:
      - peft==0.22.0
      - trl==1.21.0
