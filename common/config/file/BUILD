load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/scoring",
        "@conda//:yaml",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file/testing",
    ],
)
