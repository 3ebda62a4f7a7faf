load("//tools/build:folder.bzl", "folder_library")
load(":fuzzer.bzl", "fuzzer")

package(
    default_testonly = True,
    default_visibility = ["//:tools_and_up"],
)

folder_library(
    exclude = [
        "data_files.cc",
        "entry.cc",
        "job_files.cc",
        "model_files.cc",
        "wire.cc",
    ],
    deps = [
        "//common/config/file",
        "//common/protocol",
        "//common/protocol/wire:schema",
        "//common/scoring",
        "//common/tables",
        "//common/tensors",
        "//ps/coordinator",
        "//ps/shard",
        "//worker/client",
        "@conda//:capnp",
    ],
)

fuzzer(
    name = "wire",
    finds = ["wire_test.cc"],
    deps = [
        ":fuzz",
        "//common/base",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/protocol/wire",
    ],
)

fuzzer(
    name = "job_files",
    finds = ["job_files_test.cc"],
    deps = [
        ":fuzz",
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config/file",
        "//common/protocol/transport",
        "//common/protocol/wire",
        "//common/tensors",
        "//ps",
        "//ps/checkpoint",
        "//ps/checkpoint/testing",
        "//ps/run",
        "//tools/cli/slurm",
        "//worker/io/testing",
    ],
)

fuzzer(
    name = "data_files",
    deps = [
        ":fuzz",
        "//common/base",
        "//worker/io/columnar",
        "//worker/io/files",
        "//worker/io/labels",
        "//worker/io/table",
        "//worker/io/testing",
        "//worker/tasks/answering",
        "//worker/tasks/answering/spec",
        "//worker/tasks/tagging",
        "//worker/tasks/tagging/spec",
        "//worker/tasks/text",
        "//worker/tasks/text/spec",
    ],
)

fuzzer(
    name = "model_files",
    deps = [
        ":fuzz",
        "//common/base",
        "//worker/io/files",
        "//worker/io/images",
        "//worker/io/testing",
        "//worker/io/tokenizer",
        "//worker/tasks/base",
        "//worker/tasks/encoder",
        "//worker/tasks/holdout",
        "//worker/tasks/image",
        "//worker/tasks/pretraining",
    ],
)

cc_library(
    name = "entry",
    srcs = ["entry.cc"],
    linkstatic = True,
    deps = [
        ":fuzz",
        "//common/base",
        "@conda//:absl",
    ],
    alwayslink = True,
)
