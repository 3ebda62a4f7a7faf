load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    # Every machine must give the same bits, so the compiler may not fuse a product with a sum.
    copts = ["-ffp-contract=off"],
    implementation_deps = ["//common/base/simd"],
    deps = [
        "//common/base",
        "//common/config",
        "//common/protocol",
        "//common/tensors",
        "@conda//:hwy",
    ],
)

folder_test(
    deps = [
        "//common/protocol",
        "//common/tensors",
        "@conda//:hwy",
    ],
)
