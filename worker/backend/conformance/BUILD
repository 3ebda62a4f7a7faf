load("//tools/build:folder.bzl", "folder_library")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/protocol",
        "//common/tensors",
        "//models",
        "//models/encoder",
        "//ps/shard",
        "@conda//:hwy",
    ],
)
