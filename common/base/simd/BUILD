load("//tools/build:folder.bzl", "folder_library")

folder_library(
    deps = [
        "//common/base",
        "@conda//:hwy",
    ],
)
