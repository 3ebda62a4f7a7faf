load("//tools/build:folder.bzl", "folder_library")

package(default_visibility = ["//:worker_and_up"])

folder_library(
    deps = [
        "//common/config",
        "//common/config/file",
        "//worker/tasks/text/spec",
    ],
)
