load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//common/optimizer",
        "//common/protocol",
        "//common/tables",
        "//common/tensors",
    ],
)

folder_test(
    deps = [
        "//common/optimizer",
        "//common/tables",
    ],
)
