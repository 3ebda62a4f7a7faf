# The compiler of tools/fuzz: libFuzzer comes only with clang.
name: shoal-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=21
  - compiler-rt=21
