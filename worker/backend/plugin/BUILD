load("//tools/build:folder.bzl", "folder_library")

folder_library(
    linkopts = ["-ldl"],
    deps = [
        "//common/base",
        "//common/protocol",
        "//common/tensors",
        "//models",
        "//ps/shard",
    ],
)
