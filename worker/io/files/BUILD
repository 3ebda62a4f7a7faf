load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//worker/io/spill",
        "@conda//:archive",
        "@conda//:json",
        "@conda//:utf8proc",
        "@conda//:xxhash",
        "@conda//:zlib",
    ],
)

folder_test(
    deps = ["//worker/io/testing"],
)
