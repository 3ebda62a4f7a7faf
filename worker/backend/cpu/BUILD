load("//tools/build:folder.bzl", "folder_library", "folder_test")

# Leaves AVX-512, AVX2 and the baseline. The later AVX-512 extensions add nothing to fp32
# arithmetic, and each target costs compile time.
UNUSED_TARGETS = "HWY_AVX10_2|HWY_AVX3_DL|HWY_AVX3_SPR|HWY_AVX3_ZEN4|HWY_SSE4|HWY_SSSE3"

folder_library(
    copts = ["-fopenmp"],
    linkopts = ["-fopenmp"],
    local_defines = ["HWY_DISABLED_TARGETS=(%s)" % UNUSED_TARGETS],
    deps = [
        "//common/base",
        "//common/tensors",
        "//models",
        "@conda//:dnnl",
        "@conda//:hwy",
    ],
)

folder_test(
    env = {"OMP_WAIT_POLICY": "passive"},
    exclude = ["idle_threads_test.cc"],
    deps = [
        "//common/tensors",
        "//models",
        "//models/testing",
        "@conda//:hwy",
    ],
)

folder_test(
    name = "idle_threads_test",
    srcs = ["idle_threads_test.cc"],
)
