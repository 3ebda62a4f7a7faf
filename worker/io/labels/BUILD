load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//models",
        "//worker/io/files",
        "//worker/io/spill",
        "@conda//:utf8proc",
    ],
)

folder_test(
    deps = [
        "//worker/io/testing",
        "//worker/tasks/base",
    ],
)
