load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/protocol",
        "//common/protocol/wire",
        "@conda//:crypto",
        "@conda//:json",
        "@conda//:zmq",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/protocol/wire",
        "@conda//:zmq",
    ],
)
