load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//visibility:public"])

folder_library(
    deps = ["//common/base"],
)

folder_test()
