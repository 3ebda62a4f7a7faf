load("//tools/build:folder.bzl", "folder_library")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//ps/checkpoint",
        "//ps/run",
    ],
)
