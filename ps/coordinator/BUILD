load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/optimizer",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/scoring",
        "@conda//:json",
    ],
)

folder_test()
