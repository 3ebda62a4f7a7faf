load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/protocol/transport",
        "//worker/io/tokenizer",
        "//worker/tasks",
        "//worker/tasks/encoder",
        "//worker/tasks/image/spec",
        "//worker/tasks/pretraining/spec",
        "@conda//:json",
    ],
)

folder_test(
    deps = ["//common/base"],
)
