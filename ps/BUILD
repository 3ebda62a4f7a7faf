load("//tools/build:folder.bzl", "folder_library")

package(default_visibility = ["//:ps_and_up"])

folder_library(
    exclude = ["main.cc"],
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/protocol/transport",
        "//ps/checkpoint",
        "//ps/coordinator",
        "//ps/run",
        "//ps/serving",
        "//ps/shard",
        "@conda//:xxhash",
    ],
)

# //tools:shoal-server adds the specs of the tasks, which this layer may not see.
cc_library(
    name = "main",
    srcs = ["main.cc"],
    deps = [
        ":ps",
        "//common/base",
        "//common/base/command",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config/file",
        "//common/protocol/transport",
        "@conda//:absl",
    ],
)
