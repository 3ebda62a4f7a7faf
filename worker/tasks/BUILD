load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/tensors",
        "//worker/io/files",
        "//worker/io/images",
        "//worker/tasks/base",
        "//worker/tasks/holdout",
        "//worker/tasks/table",
        "//worker/tasks/table:loaders",
        "//worker/tasks/table:registration",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/tensors",
        "//worker/io/files",
        "//worker/io/testing",
        "//worker/tasks/base",
        "//worker/tasks/image/spec",
        "//worker/tasks/testing",
    ],
)
