cc_library(
    name = "cpu_device",
    srcs = ["cpu_device.cc"],
    hdrs = ["cpu_device.h"],
    visibility = ["//:worker_and_up"],
    deps = [
        ":convolution",
        ":fixed_point_sum",
        ":kernels",
        ":linear",
        ":losses",
        ":memory",
        ":pixels",
        ":threads",
        "//common:status_macros",
        "//common:text",
        "//models:device",
        "@conda//:absl",
    ],
)

cc_library(
    name = "threads",
    srcs = ["threads.cc"],
    hdrs = ["threads.h"],
    copts = ["-fopenmp"],
    linkopts = ["-fopenmp"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "memory",
    srcs = ["memory.cc"],
    hdrs = ["memory.h"],
    deps = [
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
    ],
)

# Leaves AVX-512, AVX2 and the baseline. The later AVX-512 extensions add nothing to fp32
# arithmetic, and each target costs compile time.
UNUSED_TARGETS = [
    "HWY_AVX10_2",
    "HWY_AVX3_DL",
    "HWY_AVX3_SPR",
    "HWY_AVX3_ZEN4",
    "HWY_SSE4",
    "HWY_SSSE3",
]

cc_library(
    name = "kernels",
    srcs = [
        "activation.cc",
        "attention.cc",
        "batch_norm.cc",
        "instruction_set.cc",
        "layer_norm.cc",
        "pooling.cc",
        "rows.cc",
    ],
    hdrs = ["kernels.h"],
    local_defines = ["HWY_DISABLED_TARGETS=(%s)" % "|".join(UNUSED_TARGETS)],
    textual_hdrs = [
        "dropout-inl.h",
        "small_product-inl.h",
        "transpose-inl.h",
        "vectors-inl.h",
    ],
    visibility = ["//worker/devices:__pkg__"],
    deps = [
        ":memory",
        ":threads",
        "//common:philox",
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
        "@conda//:hwy",
    ],
)

cc_library(
    name = "fixed_point_sum",
    srcs = ["fixed_point_sum.cc"],
    hdrs = ["fixed_point_sum.h"],
    local_defines = ["HWY_DISABLED_TARGETS=(%s)" % "|".join(UNUSED_TARGETS)],
    visibility = ["//:worker_and_up"],
    deps = [
        ":memory",
        ":threads",
        "//common:fixed_point",
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
        "@conda//:hwy",
    ],
)

cc_library(
    name = "kernel_names",
    srcs = ["kernel_names.cc"],
    hdrs = ["kernel_names.h"],
    visibility = ["//worker/devices:__pkg__"],
    deps = [
        ":kernels",
        "@conda//:absl",
        "@conda//:dnnl",
        "@conda//:hwy",
    ],
)

cc_library(
    name = "linear",
    srcs = ["linear.cc"],
    hdrs = ["linear.h"],
    deps = [
        ":kernels",
        ":threads",
        "//models:device",
        "@conda//:absl",
        "@conda//:dnnl",
    ],
)

cc_library(
    name = "losses",
    srcs = ["losses.cc"],
    hdrs = ["losses.h"],
    deps = [
        ":threads",
        "//models:device",
    ],
)

cc_library(
    name = "convolution",
    srcs = ["convolution.cc"],
    hdrs = ["convolution.h"],
    deps = [
        ":kernels",
        ":linear",
        ":memory",
        ":threads",
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
        "@conda//:dnnl",
    ],
)

cc_library(
    name = "test_support",
    testonly = True,
    srcs = ["test_support.cc"],
    hdrs = ["test_support.h"],
    deps = [
        ":cpu_device",
        ":kernels",
        "//models:device",
        "@conda//:gtest_main",
        "@conda//:hwy",
    ],
)

cc_test(
    name = "cpu_device_test",
    size = "small",
    srcs = [
        "activation_test.cc",
        "attention_test.cc",
        "cpu_device_test.cc",
        "fixed_point_sum_test.cc",
        "image_test.cc",
        "layer_norm_test.cc",
        "losses_test.cc",
        "matrix_test.cc",
    ],
    # The tests may use more threads than there are cores.
    env = {"OMP_WAIT_POLICY": "passive"},
    deps = [
        ":cpu_device",
        ":fixed_point_sum",
        ":test_support",
        "//common:fixed_point",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "flow_test",
    size = "small",
    srcs = ["flow_test.cc"],
    deps = [
        ":cpu_device",
        "//models:model",
        "//models:test_cases",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "idle_threads",
    srcs = ["idle_threads.cc"],
    hdrs = ["idle_threads.h"],
    visibility = ["//worker:__pkg__"],
)

cc_test(
    name = "idle_threads_test",
    size = "small",
    srcs = ["idle_threads_test.cc"],
    deps = [
        ":idle_threads",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "pixels",
    srcs = ["pixels.cc"],
    hdrs = ["pixels.h"],
    deps = [
        ":threads",
        "//models:device",
    ],
)
