load("//tools/build:folder.bzl", "folder_library")

folder_library(
    linkopts = ["-ldl"],
    deps = [
        "//common/base",
        "//common/config",
        "//worker/io/files",
    ],
)
