load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//worker/engine",
        "//worker/io/columnar",
        "//worker/io/files",
        "//worker/io/labels",
        "//worker/io/spill",
        "//worker/io/table",
        "//worker/io/tokenizer",
        "//worker/tasks/base",
        "//worker/tasks/encoder",
        "//worker/tasks/tagging/spec",
    ],
)

folder_test(
    env_inherit = ["SHOAL_DATA"],
    deps = [
        "//worker/io/testing",
        "//worker/tasks/testing",
    ],
)
