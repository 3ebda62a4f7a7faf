load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    # Every store must give the same bits, so the compiler may not fuse a product with a sum.
    copts = ["-ffp-contract=off"],
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/tensors",
        "@conda//:hwy",
    ],
)

folder_test(
    deps = [
        "//common/config/file",
        "@conda//:hwy",
    ],
)

# The CUDA kernels take this header alone, so that nvcc need not run again when the others change.
cc_library(
    name = "update_plan",
    hdrs = ["update_plan.h"],
    visibility = ["//worker/backend/cuda/kernels:__pkg__"],
)
