load("//tools/build:folder.bzl", "folder_library")

folder_library(
    visibility = ["//visibility:private"],
    deps = [
        "//common/base",
        "//worker/io/columnar",
        "//worker/io/files",
        "@conda//:arrow",
    ],
    alwayslink = True,
)

cc_binary(
    name = "libshoal_arrow.so",
    linkopts = [
        "-Wl,--version-script=$(location plugin.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    visibility = ["//:worker_and_up"],
    deps = [
        "plugin.lds",
        ":plugin",
    ],
)
