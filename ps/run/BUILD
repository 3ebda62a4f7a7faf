load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/optimizer",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/scoring",
        "//common/tables",
        "//common/tensors",
        "//ps/checkpoint",
        "//ps/coordinator",
        "@conda//:json",
        "@conda//:xxhash",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/config/file",
        "//common/tables",
        "//common/tensors",
        "//ps/checkpoint",
        "//ps/checkpoint/testing",
        "@conda//:json",
    ],
)
