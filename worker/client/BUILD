package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "worker_node",
    srcs = [
        "chunk_format.h",
        "overlay.cc",
        "puller.cc",
        "pusher.cc",
        "worker_node.cc",
    ],
    hdrs = [
        "overlay.h",
        "puller.h",
        "pusher.h",
        "server_silence.h",
        "worker_node.h",
    ],
    deps = [
        "//common:chunk_layout",
        "//common:config",
        "//common:shared_segment",
        "//common/protocol:member",
        "//common/protocol:packing",
        "//common/protocol:transfer",
        "//common/trace",
        "@conda//:absl",
    ],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        ":worker_node",
        "//common:config",
        "//common:shared_segment",
        "//common:status_macros",
        "//common/monitor:vitals",
        "//common/process",
        "//common/protocol:messages",
        "//common/trace",
        "//common/transport:join_target",
        "//common/transport:network",
        "//common/transport:node_loop",
        "@conda//:absl",
    ],
)

cc_test(
    name = "puller_test",
    size = "small",
    srcs = ["puller_test.cc"],
    deps = [
        ":worker_node",
        "//common:shared_segment",
        "@conda//:gtest_main",
    ],
)
