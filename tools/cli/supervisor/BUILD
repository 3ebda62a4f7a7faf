load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//:tools_and_up"])

folder_library(
    deps = [
        "//common/base",
        "//common/config",
    ],
)

folder_test()
