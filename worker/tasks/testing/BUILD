load("//tools/build:folder.bzl", "folder_library")

package(
    default_testonly = True,
    default_visibility = ["//:worker_and_up"],
)

folder_library(
    deps = [
        "//common/config",
        "//common/tensors",
        "//worker/io/testing",
        "//worker/tasks/base",
        "//worker/tasks/table",
    ],
)
