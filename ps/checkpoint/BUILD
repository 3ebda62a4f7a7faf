load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    exclude = [
        "xxh3_avx2.cc",
        "xxh3_avx2.h",
    ],
    deps = [
        ":xxh3_avx2",
        "//common/base",
        "//common/base/process",
        "//common/config",
        "//common/config/file",
        "//common/protocol",
        "//common/tables",
        "//common/tensors",
        "//ps/coordinator",
        "//ps/shard",
        "//ps/table",
        "@conda//:json",
        "@conda//:xxhash",
    ],
)

cc_library(
    name = "xxh3_avx2",
    srcs = ["xxh3_avx2.cc"],
    hdrs = ["xxh3_avx2.h"],
    copts = ["-mavx2"],
    linkstatic = True,
    deps = ["@conda//:xxhash"],
)

folder_test(
    deps = [
        "//common/base",
        "//common/config/file",
        "//ps/checkpoint/testing",
    ],
)
