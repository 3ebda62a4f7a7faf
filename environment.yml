# The toolchain and every library that Shoal builds with. tools/environment installs it.
name: shoal
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - bazel=7.7.1
  - openjdk=21
  - gxx_linux-64=14.4.0
  - patchelf=0.19.2
  - sysroot_linux-64=2.28
  # Libraries
  - capnproto=1.5.0
  - cli11=2.7.2
  - cppzmq=4.11.0
  - icu=78.3
  - libabseil=20260107.1
  - libarchive=3.8.7=lgpl_*
  - libcurl=8.23.0
  - libexif=0.6.26
  - libhwy=1.4.0
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - libutf8proc=2.11.3
  - nlohmann_json=3.12.0
  - onednn=3.13.4=omp_*
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - xxhash=0.8.3
  - yaml-cpp=0.8.0
  - zeromq=4.3.5
  - zlib=1.3.2
  # Tests
  - gmock=1.17.0
  - gtest=1.17.0
  - pytest=9.0.3
  - python=3.13
