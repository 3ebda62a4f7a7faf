load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//visibility:public"])

folder_library(
    deps = [
        "@conda//:icu",
        "@conda//:json",
        "@conda//:utf8proc",
    ],
)

folder_test()
