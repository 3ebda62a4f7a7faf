load("//tools/build:folder.bzl", "folder_library", "folder_test")

# CLI11 is slow to compile, so it stands apart from the libraries that every test links.
folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "@conda//:cli11",
    ],
)

folder_test()
