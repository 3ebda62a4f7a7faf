load("//tools/build:capnp.bzl", "capnp_library")

capnp_library(
    name = "schema",
    src = "wire.capnp",
    visibility = ["//tests/fuzz:__pkg__"],
)

cc_library(
    name = "codec",
    srcs = [
        "decode.cc",
        "encode.cc",
    ],
    hdrs = ["codec.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":schema",
        "//common:files",
        "//common:shared_segment",
        "//common/protocol:limits",
        "//common/protocol:messages",
        "@conda//:absl",
        "@conda//:capnp",
    ],
)

cc_test(
    name = "codec_test",
    size = "small",
    srcs = ["codec_test.cc"],
    deps = [
        ":codec",
        "@conda//:gtest_main",
    ],
)
