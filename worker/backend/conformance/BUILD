load("//tools/build:folder.bzl", "folder_library")

folder_library(
    deps = [
        "//common/base",
        "//common/protocol",
        "//common/tensors",
        "//models",
        "//ps/shard",
        "@conda//:hwy",
    ],
)
