load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(
    default_testonly = True,
    default_visibility = ["//:tools_and_up"],
)

folder_library(alwayslink = True)

folder_test(
    size = "medium",
    deps = [
        "//common/base",
        "//ps",
        "//ps/checkpoint",
        "//ps/shard",
        "//worker/client",
    ],
)
