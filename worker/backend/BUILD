load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//common/tensors",
        "//models",
        "//worker/backend/conformance",
        "//worker/backend/cpu",
        "//worker/backend/plugin",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/config",
    ],
)
