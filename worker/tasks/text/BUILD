load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//worker/engine",
        "//worker/io/files",
        "//worker/io/labels",
        "//worker/io/spill",
        "//worker/io/table",
        "//worker/io/tokenizer",
        "//worker/tasks/base",
        "//worker/tasks/encoder",
        "//worker/tasks/text/spec",
    ],
)

folder_test(
    deps = [
        "//worker/io/files",
        "//worker/io/testing",
        "//worker/tasks/base",
        "//worker/tasks/testing",
    ],
)
