load("//tools/build:folder.bzl", "folder_library")

folder_library(
    testonly = True,
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/tables",
        "//common/tensors",
        "//ps/checkpoint",
        "//ps/coordinator",
    ],
)
