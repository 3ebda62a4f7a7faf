load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    # Every worker must give the same bits, so the compiler may not fuse a product with a sum.
    copts = ["-ffp-contract=off"],
    deps = [
        "//common/base",
        "//common/base/process",
        "//common/protocol",
        "//common/protocol/transport",
        "//common/tables",
        "//common/tensors",
        "@conda//:hwy",
    ],
)

folder_test(
    deps = [
        "//common/protocol",
        "//common/tables",
        "//common/tensors",
        "@conda//:hwy",
    ],
)
