load("//tools/build:folder.bzl", "folder_library")

package(
    default_testonly = True,
    default_visibility = ["//:worker_and_up"],
)

folder_library(
    deps = [
        "//common/base",
        "//worker/io/images",
        "@conda//:archive",
        "@conda//:gtest_main",
        "@conda//:jpeg",
        "@conda//:png",
    ],
)
