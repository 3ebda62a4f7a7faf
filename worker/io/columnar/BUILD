load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    linkopts = ["-ldl"],
    deps = [
        "//common/base",
        "//common/config",
        "//worker/io/files",
    ],
)

folder_test(
    data = ["//worker/io/columnar/plugin:libshoal_arrow.so"],
    deps = [
        "//common/base",
        "//worker/io/testing",
        "@conda//:arrow",
    ],
)
