load("//tools/build:folder.bzl", "folder_library")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//common/scoring",
        "//common/tensors",
        "//models",
        "//worker/engine",
        "//worker/io/files",
        "//worker/io/hub",
        "//worker/io/labels",
        "//worker/io/spill",
    ],
)
