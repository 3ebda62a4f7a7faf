load("//tools/build:folder.bzl", "folder_library")

package(default_visibility = ["//:worker_and_up"])

folder_library(
    exclude = ["main.cc"],
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/protocol",
        "//common/protocol/transport",
        "//ps/shard",
        "//worker/backend",
        "//worker/backend/conformance",
        "//worker/backend/plugin",
        "//worker/client",
        "//worker/engine",
        "//worker/hosting",
        "//worker/tasks",
        "//worker/tasks/holdout",
        "//worker/tasks/pretraining/spec",
    ],
)

cc_binary(
    name = "shoal-worker",
    srcs = ["main.cc"],
    deps = [
        ":worker",
        "//common/base",
        "//common/base/command",
        "//common/base/monitor",
        "//common/base/process",
        "//common/protocol/transport",
        "//worker/backend",
        "//worker/backend/cpu",
        "//worker/backend/plugin",
        "//worker/client",
    ],
)
