load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(
    default_testonly = True,
    default_visibility = ["//:tools_and_up"],
)

folder_library(
    exclude = ["main.cc"],
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//common/optimizer",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/tables",
        "//common/tensors",
        "//ps/coordinator",
        "//ps/shard",
        "//ps/table",
        "//worker/client",
    ],
)

cc_binary(
    name = "simulate",
    srcs = ["main.cc"],
    deps = [
        ":simulator",
        "//tests/simulator/prediction:command",
        "@conda//:absl",
    ],
)

folder_test(
    size = "large",
    deps = ["//tests/simulator/prediction"],
)
