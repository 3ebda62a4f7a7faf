load("//tools/build:cuda.bzl", "emulated_cuda_library")

package(default_testonly = True)

# The CUDA plug-in with no NVIDIA library in it. A worker loads it through $SHOAL_CUDA_PLUGIN.
cc_binary(
    name = "libshoal_cuda_emulated.so",
    linkopts = [
        "-Wl,--version-script=$(location //worker/cuda:plugin.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    visibility = ["//:tools_and_up"],
    deps = [
        "//worker/cuda:plugin",
        "//worker/cuda:plugin.lds",
        "//worker/cuda/kernels:emulated",
    ],
)

cc_library(
    name = "cuda_emulator",
    srcs = [
        "cublas_lt.cc",
        "cudnn.cc",
        "nccl.cc",
        "numbers.cc",
        "numbers.h",
        "runtime.cc",
    ],
    hdrs = [
        "device_code.h",
        "pointer_arguments.h",
        "wmma.h",
    ],
    visibility = ["//worker/cuda/kernels:__pkg__"],
    deps = [
        ":grid",
        ":machine",
        ":memory",
        ":streams",
        "//models:device",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

cc_library(
    name = "grid",
    srcs = [
        "fiber.cc",
        "fiber.h",
        "grid.cc",
    ],
    hdrs = ["grid.h"],
    deps = [
        ":machine",
        ":memory",
        ":streams",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "streams",
    srcs = ["streams.cc"],
    hdrs = ["streams.h"],
    deps = [
        ":machine",
        ":memory",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "memory",
    srcs = [
        "guarded_buffer.cc",
        "memory.cc",
    ],
    hdrs = [
        "guarded_buffer.h",
        "memory.h",
    ],
    deps = [
        ":machine",
        "@conda//:absl",
    ],
)

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = [
        "//common:philox",
        "@conda//:absl",
    ],
)

cc_library(
    name = "scoped_variable",
    hdrs = ["scoped_variable.h"],
)

cc_test(
    name = "operations_test",
    srcs = ["operations_test.cc"],
    shard_count = 2,
    deps = [
        ":scoped_variable",
        "//worker/cpu:cpu_device",
        "//worker/cuda:cuda_device_group",
        "//worker/cuda/kernels:emulated",
        "//worker/devices:cases",
        "//worker/devices:comparison",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "models_test",
    srcs = ["models_test.cc"],
    deps = [
        ":scoped_variable",
        "//models:bert",
        "//models:convnet",
        "//worker/cpu:cpu_device",
        "//worker/cuda:cuda_device_group",
        "//worker/cuda/kernels:emulated",
        "//worker/devices:comparison",
        "//worker/engine:test_support",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "deterministic_test",
    srcs = ["deterministic_test.cc"],
    deps = [
        ":machine",
        ":scoped_variable",
        "//common:fixed_point",
        "//worker/cuda:cuda_device_group",
        "//worker/cuda/kernels:emulated",
        "//worker/devices:comparison",
        "//worker/devices:self_check",
        "//worker/engine:test_support",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "group_test",
    size = "small",
    srcs = ["group_test.cc"],
    deps = [
        ":machine",
        ":memory",
        ":scoped_variable",
        "//worker/cuda:buckets",
        "//worker/cuda:cuda_device_group",
        "//worker/cuda/kernels:emulated",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "device_test",
    size = "small",
    srcs = ["device_test.cc"],
    deps = [
        "//worker/cuda:cuda_device_group",
        "//worker/cuda:matmul",
        "//worker/cuda:staging",
        "//worker/cuda/kernels:emulated",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "plugin_test",
    size = "small",
    srcs = ["plugin_test.cc"],
    data = [":libshoal_cuda_emulated.so"],
    deps = [
        ":machine",
        ":scoped_variable",
        "//common:files",
        "//worker/devices:device_choice",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

emulated_cuda_library(
    name = "planted_bugs",
    srcs = ["planted_bugs_test.cu"],
    deps = [
        ":scoped_variable",
        "//worker/cuda:cuda_device",
        "//worker/cuda:stream",
        "//worker/cuda/kernels:device_headers",
        "//worker/cuda/kernels:emulated",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "planted_bugs_test",
    size = "small",
    deps = [":planted_bugs"],
)
