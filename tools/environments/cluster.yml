# The services that tests/cluster tries Shoal with.
name: shoal-cluster
channels:
  - conda-forge
  - nodefaults
dependencies:
  - etcd=3.4.16
  - kubernetes-client=1.34.3
  - kubernetes-server=1.34.3
  - pytest=9.0.3
  - python=3.12
  - pyzmq=27.2.0
  - setuptools<81  # TensorBoard imports pkg_resources.
  - tensorboard=2.20.0
