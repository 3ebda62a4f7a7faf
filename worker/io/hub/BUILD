load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//worker/io/files",
        "@conda//:crypto",
        "@conda//:curl",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//worker/io/testing",
    ],
)
