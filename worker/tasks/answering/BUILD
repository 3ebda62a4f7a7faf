load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//worker/engine",
        "//worker/io/columnar",
        "//worker/io/files",
        "//worker/io/spill",
        "//worker/io/tokenizer",
        "//worker/tasks/answering/spec",
        "//worker/tasks/base",
        "//worker/tasks/encoder",
        "@conda//:icu",
        "@conda//:utf8proc",
    ],
)

folder_test(
    env_inherit = ["SHOAL_DATA"],
    deps = [
        "//worker/io/files",
        "//worker/io/testing",
        "//worker/tasks/testing",
    ],
)
