load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/tables",
        "//common/tensors",
        "//worker/tasks/table:registration",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/protocol",
        "//common/tables",
    ],
)
