load("//tools/build:folder.bzl", "folder_library")

package(default_testonly = True)

# Its tests are part of //tests/simulator:simulator_test.
folder_library(
    exclude = [
        "command.cc",
        "command.h",
    ],
    deps = [
        "//common/config",
        "//common/protocol",
        "//common/tensors",
        "//ps/coordinator",
        "//ps/shard",
        "//tests/simulator",
        "//worker/client",
    ],
)

cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    visibility = ["//tests/simulator:__pkg__"],
    deps = [
        ":prediction",
        "//common/base",
        "//common/base/command",
        "//common/base/process",
        "//common/config",
        "@conda//:absl",
    ],
)
