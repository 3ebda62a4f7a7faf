load("//tools/build:folder.bzl", "folder_library")

package(default_testonly = True)

folder_library(
    deps = [
        "//common/config/file",
        "@conda//:gtest_main",
    ],
)
