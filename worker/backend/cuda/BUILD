load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = [
    "//tests/cuda_emulator:__pkg__",
    "//tools:__pkg__",
])

exports_files(["plugin.lds"])

# This library takes only headers from NVIDIA, so the same objects link against the real libraries
# and against the emulator. NVTX needs -ldl.
folder_library(
    exclude = [
        "cudnn_loader.cc",
        "plugin.cc",
    ],
    linkopts = ["-ldl"],
    visibility = ["//tests/cuda_emulator:__pkg__"],
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/optimizer",
        "//common/protocol",
        "//common/tensors",
        "//models",
        "//ps/shard",
        "//worker/backend/cuda/kernels",
        "//worker/backend/plugin",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "plugin",
    srcs = ["plugin.cc"],
    deps = [
        ":cuda",
        "//common/base",
        "//worker/backend/plugin",
        "@conda//:absl",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

# Takes the place of linking cuDNN. The emulator defines the same functions.
cc_library(
    name = "cudnn_loader",
    srcs = ["cudnn_loader.cc"],
    linkopts = ["-ldl"],
    deps = ["@cuda//:headers"],
    alwayslink = True,
)

cc_binary(
    name = "libshoal_cuda.so",
    linkopts = [
        "-Wl,--version-script=$(location plugin.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [
        "plugin.lds",
        ":cudnn_loader",
        ":plugin",
        "//worker/backend/cuda/kernels:compiled",
    ],
)

# The result depends on the machine's GPUs, so Bazel must not cache it.
folder_test(
    name = "plugin_test",
    srcs = ["plugin_test.cc"],
    data = [":libshoal_cuda.so"],
    tags = ["external"],
    deps = [
        "//common/config",
        "//worker/backend",
        "//worker/backend/plugin",
    ],
)
