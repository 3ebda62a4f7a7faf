load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//:worker_and_up"])

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "@conda//:json",
        "@conda//:utf8proc",
        "@conda//:xxhash",
        "@conda//:zip",
        "@conda//:zlib",
    ],
)

folder_test(
    deps = ["//worker/io/testing"],
)
