# What tools/package makes a wheel with. pip gets the same from pyproject.toml.
name: shoal-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - hatchling=1.32.4
  - python=3.13
