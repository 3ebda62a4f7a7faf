load("//tools/build:folder.bzl", "folder_library")

folder_library(
    deps = [
        "//common/base",
        "//common/tensors",
        "//models",
        "//models/encoder",
        "//worker/backend",
        "//worker/backend/conformance",
        "//worker/backend/plugin",
    ],
)
