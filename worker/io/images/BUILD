load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    copts = ["-ftree-vectorize"],
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//models",
        "//worker/io/files",
        "//worker/io/hub",
        "@conda//:exif",
        "@conda//:jpeg",
        "@conda//:png",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//worker/io/files",
        "//worker/io/hub",
        "//worker/io/testing",
        "//worker/tasks/image",
    ],
)
