load("//tools/build:folder.bzl", "folder_library")

# A worker's process may host a shard.
folder_library(
    visibility = [
        "//:ps_and_up",
        "//:worker_and_up",
    ],
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/protocol",
        "//common/protocol/transport",
        "//ps/checkpoint",
        "//ps/shard",
    ],
)
