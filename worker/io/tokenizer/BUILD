load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//worker/io/files",
        "@conda//:icu",
        "@conda//:utf8proc",
    ],
)

folder_test(
    deps = [
        "//worker/io/files",
        "//worker/io/testing",
    ],
)
