load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//common/scoring",
        "//common/tensors",
    ],
)

folder_test(
    deps = [
        "//common/config",
        "//common/tensors",
    ],
)
