load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//:worker_and_up"])

folder_library(
    deps = [
        "//worker/tasks/table:registration",
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/tensors",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/protocol",
    ],
)
