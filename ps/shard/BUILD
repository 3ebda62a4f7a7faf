load("//tools/build:folder.bzl", "folder_library", "folder_test")

# A worker's process may host a shard.
folder_library(
    visibility = [
        "//:ps_and_up",
        "//:worker_and_up",
    ],
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/optimizer",
        "//common/protocol",
        "//common/tensors",
    ],
)

folder_test(
    deps = [
        "//common/config",
        "//common/optimizer",
        "//common/protocol",
    ],
)
