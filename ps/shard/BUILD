load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/optimizer",
        "//common/protocol",
        "//common/tensors",
    ],
)

folder_test(
    deps = [
        "//common/config",
        "//common/optimizer",
        "//common/protocol",
    ],
)
