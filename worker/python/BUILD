load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//:worker_and_up"])

folder_library(
    exclude = ["binding.cc"],
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/scoring",
        "//common/tables",
        "//common/tensors",
        "//worker/client",
        "//worker/tables",
        "@conda//:json",
    ],
)

folder_test(
    deps = [
        "//common/config",
        "//common/tables",
        "//common/tensors",
        "@conda//:json",
    ],
)

cc_binary(
    name = "libshoal_client.so",
    srcs = ["binding.cc"],
    additional_linker_inputs = ["binding.lds"],
    linkopts = [
        "-Wl,--version-script=$(location binding.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [
        ":python",
        "@conda//:absl",
    ],
)

filegroup(
    name = "sources",
    srcs = glob(["shoal/**/*.py"]) + ["shoal/py.typed"],
)
