load("//tools/build:cuda.bzl", "emulated_cuda_library")
load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(
    default_testonly = True,
    default_visibility = ["//:worker_and_up"],
)

folder_library(
    visibility = ["//:worker_and_up"],
    deps = [
        "//common/base",
        "//models",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

# The CUDA plug-in with no NVIDIA library in it. A worker loads it through $SHOAL_CUDA_PLUGIN.
cc_binary(
    name = "libshoal_cuda_emulated.so",
    linkopts = [
        "-Wl,--version-script=$(location //worker/backend/cuda:plugin.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [
        "//worker/backend/cuda:plugin",
        "//worker/backend/cuda:plugin.lds",
        "//worker/backend/cuda/kernels:emulated",
    ],
)

folder_test(
    name = "operations_test",
    size = "medium",
    srcs = ["operations_test.cc"],
    shard_count = 2,
    deps = [
        "//worker/backend/conformance",
        "//worker/backend/cpu",
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:emulated",
    ],
)

folder_test(
    name = "models_test",
    size = "medium",
    srcs = ["models_test.cc"],
    deps = [
        "//models/encoder",
        "//models/vision",
        "//worker/backend/conformance",
        "//worker/backend/cpu",
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:emulated",
        "//worker/engine/testing",
    ],
)

folder_test(
    name = "deterministic_test",
    size = "medium",
    srcs = ["deterministic_test.cc"],
    deps = [
        "//common/tensors",
        "//worker/backend/conformance",
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:emulated",
        "//worker/engine/testing",
    ],
)

folder_test(
    name = "group_test",
    srcs = [
        "group_test.cc",
        "transfers_test.cc",
    ],
    deps = [
        "//common/tensors",
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:emulated",
    ],
)

folder_test(
    name = "store_test",
    size = "medium",
    srcs = [
        "device_lease_test.cc",
        "store_test.cc",
    ],
    deps = [
        "//ps/shard",
        "//ps/shard:store_tests",
        "//worker/backend/conformance",
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:emulated",
        "//worker/backend/plugin",
        "//worker/engine/testing",
    ],
)

folder_test(
    name = "steady_step_test",
    size = "medium",
    srcs = [
        "counters_test.cc",
        "steady_step_test.cc",
    ],
    deps = [
        "//common/base",
        "//common/config/file",
        "//ps/coordinator",
        "//ps/shard",
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:emulated",
        "//worker/backend/plugin",
        "//worker/client",
        "//worker/engine/testing",
    ],
)

folder_test(
    name = "device_test",
    srcs = ["device_test.cc"],
    deps = [
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:emulated",
    ],
)

folder_test(
    name = "libraries_test",
    srcs = ["libraries_test.cc"],
    deps = [
        "//worker/backend/conformance",
        "//worker/backend/cpu",
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:emulated",
    ],
)

folder_test(
    name = "plugin_test",
    srcs = ["plugin_test.cc"],
    data = [":libshoal_cuda_emulated.so"],
    deps = [
        "//common/base",
        "//common/config",
        "//worker/backend",
    ],
)

emulated_cuda_library(
    name = "planted_bugs",
    srcs = ["planted_bugs_test.cu"],
    deps = [
        "//worker/backend/cuda",
        "//worker/backend/cuda/kernels:device_headers",
        "//worker/backend/cuda/kernels:emulated",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "planted_bugs_test",
    size = "small",
    deps = [":planted_bugs"],
)
