load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//models/vision",
        "//worker/engine",
        "//worker/io/files",
        "//worker/io/hub",
        "//worker/io/images",
        "//worker/io/labels",
        "//worker/io/spill",
        "//worker/tasks/base",
        "//worker/tasks/image/spec",
    ],
)

folder_test(
    deps = [
        "//worker/io/testing",
        "//worker/tasks/base",
        "//worker/tasks/testing",
    ],
)
