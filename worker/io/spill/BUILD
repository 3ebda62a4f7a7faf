load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
    ],
)

folder_test(
    deps = ["//worker/io/testing"],
)
