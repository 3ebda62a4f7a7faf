load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//worker/io/files",
        "//worker/io/hub",
        "//worker/io/spill",
        "//worker/tasks/base",
    ],
)

folder_test(
    deps = [
        "//common/config/file",
        "//worker/io/testing",
        "//worker/tasks",
        "//worker/tasks/testing",
    ],
)
