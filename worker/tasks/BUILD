load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//:worker_and_up"])

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//common/tensors",
        "//worker/io/files",
        "//worker/io/images",
        "//worker/tasks/answering",
        "//worker/tasks/base",
        "//worker/tasks/encoder",
        "//worker/tasks/holdout",
        "//worker/tasks/image",
        "//worker/tasks/pretraining",
        "//worker/tasks/tagging",
        "//worker/tasks/text",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/tensors",
        "//worker/io/files",
        "//worker/io/testing",
        "//worker/tasks/testing",
    ],
)
