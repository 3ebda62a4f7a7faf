load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//models",
        "//worker/engine",
        "//worker/io/columnar",
        "//worker/io/files",
        "//worker/io/hub",
        "//worker/io/tokenizer",
        "//worker/tasks/base",
        "//worker/tasks/encoder",
        "//worker/tasks/pretraining/spec",
    ],
)

folder_test(
    deps = [
        "//common/tensors",
        "//worker/io/testing",
        "//worker/io/tokenizer",
        "//worker/tasks/base",
        "//worker/tasks/pretraining/spec",
    ],
)
