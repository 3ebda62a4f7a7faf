load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/tensors",
        "@conda//:hwy",
    ],
)

folder_test(
    deps = [
        "//common/config/file",
        "@conda//:hwy",
    ],
)
