# The libraries here take only headers from NVIDIA, so the same objects link against the real
# libraries below and against the emulator in //tests/cuda_emulator.

package(default_visibility = ["//tests/cuda_emulator:__pkg__"])

exports_files(["plugin.lds"])

cc_binary(
    name = "libshoal_cuda.so",
    linkopts = [
        "-Wl,--version-script=$(location plugin.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    visibility = ["//:worker_and_up"],
    deps = [
        "plugin.lds",
        ":plugin",
        "//worker/cuda/kernels:compiled",
    ],
)

cc_library(
    name = "plugin",
    srcs = ["plugin.cc"],
    deps = [
        ":cuda_device_group",
        ":errors",
        "//common:status_macros",
        "//worker/devices:cuda_plugin",
        "@conda//:absl",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

cc_library(
    name = "cuda_device_group",
    srcs = ["cuda_device_group.cc"],
    hdrs = ["cuda_device_group.h"],
    deps = [
        ":cuda_device",
        ":fixed_point_sum",
        ":gpu_streams",
        ":gradient_sum",
        ":weight_feed",
        "//common:precision",
        "//common:status_macros",
        "//models:device",
        "//worker/devices:elements",
        "@conda//:absl",
    ],
)

cc_library(
    name = "cuda_device",
    srcs = ["cuda_device.cc"],
    hdrs = ["cuda_device.h"],
    linkopts = ["-ldl"],  # For NVTX.
    deps = [
        ":attention",
        ":convolution",
        ":errors",
        ":matmul",
        ":staging",
        ":stream",
        "//common:precision",
        "//common:status_macros",
        "//models:device",
        "//worker/cuda/kernels",
        "@conda//:absl",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "weight_feed",
    srcs = ["weight_feed.cc"],
    hdrs = ["weight_feed.h"],
    deps = [
        ":buckets",
        ":flat_buffers",
        ":gpu_streams",
        "//common:status_macros",
        "//models:device",
        "//worker/cuda/kernels",
        "@conda//:absl",
    ],
)

cc_library(
    name = "gradient_sum",
    srcs = ["gradient_sum.cc"],
    hdrs = ["gradient_sum.h"],
    deps = [
        ":buckets",
        ":flat_buffers",
        ":gpu_streams",
        "//common:status_macros",
        "//models:device",
        "//worker/cuda/kernels",
        "@conda//:absl",
    ],
)

cc_library(
    name = "flat_buffers",
    srcs = ["flat_buffers.cc"],
    hdrs = ["flat_buffers.h"],
    deps = [
        ":buckets",
        ":gpu_streams",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "buckets",
    hdrs = ["buckets.h"],
    deps = [
        "//models:device",
    ],
)

cc_library(
    name = "fixed_point_sum",
    srcs = ["fixed_point_sum.cc"],
    hdrs = ["fixed_point_sum.h"],
    deps = [
        ":gpu_streams",
        "//common:status_macros",
        "//models:device",
        "//worker/cuda/kernels",
        "@conda//:absl",
    ],
)

cc_library(
    name = "gpu_streams",
    srcs = ["gpu_streams.cc"],
    hdrs = ["gpu_streams.h"],
    deps = [
        ":communicator",
        ":stream",
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
    ],
)

cc_library(
    name = "communicator",
    srcs = ["communicator.cc"],
    hdrs = ["communicator.h"],
    deps = [
        ":errors",
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "attention",
    srcs = ["attention.cc"],
    hdrs = ["attention.h"],
    deps = [
        ":errors",
        ":stream",
        "//common:status_macros",
        "//models:device",
        "//worker/cuda/kernels",
        "@conda//:absl",
    ],
)

cc_library(
    name = "convolution",
    srcs = ["convolution.cc"],
    hdrs = ["convolution.h"],
    deps = [
        ":descriptor",
        ":errors",
        ":stream",
        "//common:status_macros",
        "//models:device",
        "//worker/cuda/kernels",
        "@conda//:absl",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "matmul",
    srcs = ["matmul.cc"],
    hdrs = ["matmul.h"],
    deps = [
        ":errors",
        ":stream",
        "//common:status_macros",
        "//models:device",
        "//worker/cuda/kernels",
        "@conda//:absl",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "staging",
    srcs = ["staging.cc"],
    hdrs = ["staging.h"],
    deps = [
        ":errors",
        ":stream",
        "//common:status_macros",
        "@conda//:absl",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "stream",
    srcs = ["stream.cc"],
    hdrs = ["stream.h"],
    deps = [
        ":errors",
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "errors",
    srcs = ["errors.cc"],
    hdrs = ["errors.h"],
    deps = [
        "@conda//:absl",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "descriptor",
    hdrs = ["descriptor.h"],
)

cc_test(
    name = "plugin_test",
    srcs = ["plugin_test.cc"],
    data = [":libshoal_cuda.so"],
    # Its result depends on the machine's GPUs, so Bazel must not cache it.
    tags = ["external"],
    deps = [
        "//worker/devices:device_choice",
        "@conda//:gtest_main",
    ],
)
