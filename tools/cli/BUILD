load("//tools/build:folder.bzl", "folder_library")

package(default_visibility = ["//:tools_and_up"])

folder_library(
    exclude = ["main.cc"],
    deps = [
        "//common/base",
        "//common/base/command",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/protocol/transport",
        "//ps/checkpoint",
        "//ps/run",
        "//tools/cli/bench",
        "//tools/cli/doctor",
        "//tools/cli/fetch",
        "//tools/cli/launch",
        "//tools/cli/slurm",
        "//tools/cli/supervisor",
        "//worker/backend",
        "//worker/io/files",
        "//worker/io/hub",
        "//worker/tasks",
        "@conda//:json",
        "@conda//:zmq",
    ],
)

cc_binary(
    name = "shoal",
    srcs = ["main.cc"],
    deps = [
        ":cli",
        "//common/base/process",
        "//tools/cli/launch",
        "@conda//:absl",
    ],
)
