load("//tools/build:folder.bzl", "folder_library")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//models/encoder",
        "//worker/io/files",
        "//worker/io/hub",
        "//worker/io/labels",
        "//worker/io/tokenizer",
        "//worker/tasks/base",
    ],
)
