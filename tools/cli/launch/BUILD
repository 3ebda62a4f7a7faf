load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    linkopts = ["-ldl"],
    deps = [
        "//common/base",
        "//common/base/command",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/protocol/transport",
        "//ps",
        "//ps/checkpoint",
        "//ps/run",
        "//tools/cli/fetch",
        "//tools/cli/slurm",
        "//tools/cli/supervisor",
        "//worker/backend",
        "//worker/tasks",
        "@conda//:json",
        "@conda//:xxhash",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/config",
        "//common/protocol/transport",
        "//ps/checkpoint",
        "//ps/run",
        "//tools/cli/slurm",
    ],
)
