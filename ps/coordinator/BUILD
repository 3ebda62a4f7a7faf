load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/optimizer",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/scoring",
        "//common/tables",
        "//common/tensors",
        "@conda//:json",
    ],
)

folder_test(deps = [
    "//common/base",
    "//common/scoring",
    "//common/tables",
    "@conda//:json",
])
