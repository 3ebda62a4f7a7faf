load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    implementation_deps = ["//common/base/simd"],
    deps = [
        "//common/base",
        "//common/config",
        "//common/config/file",
        "//common/scoring",
        "//common/tensors",
        "@conda//:hwy",
    ],
)

folder_test(
    deps = [
        "//common/base",
        "//common/config",
        "//common/tensors",
        "@conda//:hwy",
    ],
)
