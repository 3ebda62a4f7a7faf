load("//tools/build:folder.bzl", "folder_library", "folder_test")
load("//tools/build:precompiled_header.bzl", "UNOPTIMISED")

# A worker's process may host a shard.
folder_library(
    visibility = [
        "//:ps_and_up",
        "//:worker_and_up",
    ],
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/base/process",
        "//common/config",
        "//common/optimizer",
        "//common/protocol",
        "//common/tensors",
        "//ps/table",
    ],
)

# ShardStoreTest, for the test of each store.
cc_library(
    name = "store_tests",
    testonly = True,
    srcs = ["shard_store_test.cc"],
    hdrs = ["test_support.h"],
    copts = UNOPTIMISED,
    visibility = ["//tests/cuda_emulator:__pkg__"],
    deps = [
        ":shard",
        "//common/optimizer",
        "//common/protocol",
        "@conda//:gtest_main",
    ],
    alwayslink = True,
)

folder_test(
    exclude = ["shard_store_test.cc"],
    deps = [
        ":store_tests",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/tables",
    ],
)
