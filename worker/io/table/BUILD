load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//worker/io/columnar",
        "//worker/io/files",
        "//worker/io/labels",
        "//worker/io/spill",
    ],
)

folder_test(
    env_inherit = ["SHOAL_DATA"],
    deps = [
        "//common/base",
        "//worker/io/testing",
        "//worker/tasks/text/spec",
    ],
)
