load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/tables",
        "//common/tensors",
        "//ps/coordinator",
        "@conda//:json",
        "@conda//:xxhash",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/config/file",
        "//ps/checkpoint/testing",
    ],
)
