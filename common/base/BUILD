load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "@conda//:icu",
        "@conda//:json",
        "@conda//:utf8proc",
    ],
)

folder_test()
