package(default_visibility = ["//visibility:public"])

cc_library(
    name = "messages",
    hdrs = [
        "messages.h",
        "payload.h",
    ],
    deps = [
        "//common:config",
        "//common:parameters",
        "//common:scores",
        "//common:tally",
        "@conda//:absl",
    ],
)

cc_library(
    name = "node",
    hdrs = ["node.h"],
    deps = [
        ":messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "member",
    srcs = ["member.cc"],
    hdrs = ["member.h"],
    deps = [
        ":messages",
        ":node",
        "//common:config",
        "//common/config_file",
        "@conda//:absl",
    ],
)

cc_library(
    name = "transfer",
    srcs = ["transfer.cc"],
    hdrs = ["transfer.h"],
    deps = [
        ":messages",
        "//common:chunk_layout",
        "@conda//:absl",
    ],
)

cc_test(
    name = "transfer_test",
    size = "small",
    srcs = ["transfer_test.cc"],
    deps = [
        ":transfer",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "packing",
    srcs = ["packing.cc"],
    hdrs = ["packing.h"],
    deps = [
        ":messages",
        "//common:bf16",
        "@conda//:absl",
    ],
)

cc_test(
    name = "packing_test",
    size = "small",
    srcs = ["packing_test.cc"],
    deps = [
        ":packing",
        "//common:bf16",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "limits",
    hdrs = ["limits.h"],
    deps = [":messages"],
)
