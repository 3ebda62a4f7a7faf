package(default_visibility = ["//visibility:public"])

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = [
        "//common:status_macros",
        "//common:text",
        "//common/process",
        "@conda//:absl",
    ],
)

cc_library(
    name = "network",
    srcs = ["network.cc"],
    hdrs = ["network.h"],
    deps = [
        ":address",
        ":complaints",
        ":connection",
        ":job_key",
        ":listener",
        ":shared_links",
        "//common:status_macros",
        "//common/monitor:vitals",
        "//common/process",
        "//common/protocol:messages",
        "//common/protocol:node",
        "//common/protocol:transfer",
        "//common/wire:codec",
        "@conda//:absl",
        "@conda//:zmq",
    ],
)

cc_library(
    name = "node_loop",
    srcs = ["node_loop.cc"],
    hdrs = ["node_loop.h"],
    deps = [
        ":network",
        "//common/monitor:vitals",
        "//common/protocol:node",
        "@conda//:absl",
    ],
)

cc_library(
    name = "cluster_file",
    srcs = ["cluster_file.cc"],
    hdrs = ["cluster_file.h"],
    deps = [
        "//common:descriptor",
        "//common:files",
        "//common:json_depth",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "join_target",
    srcs = ["join_target.cc"],
    hdrs = ["join_target.h"],
    deps = [
        ":address",
        ":cluster_file",
        ":job_key",
        ":key_trial",
        ":network",
        ":node_loop",
        ":user_key",
        "//common:files",
        "//common:status_macros",
        "//common:text",
        "//common/process",
        "//common/protocol:member",
        "@conda//:absl",
    ],
)

cc_test(
    name = "network_test",
    size = "small",
    srcs = ["network_test.cc"],
    deps = [
        ":network",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "shared_links",
    srcs = ["shared_links.cc"],
    hdrs = ["shared_links.h"],
    deps = [
        "//common:shared_segment",
        "//common/protocol:messages",
        "//common/wire:codec",
        "@conda//:absl",
    ],
)

cc_test(
    name = "shared_links_test",
    size = "small",
    srcs = ["shared_links_test.cc"],
    deps = [
        ":shared_links",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "job_key",
    srcs = ["job_key.cc"],
    hdrs = ["job_key.h"],
    deps = [
        "//common:files",
        "//common:status_macros",
        "//common:system_failure",
        "@conda//:absl",
        "@conda//:crypto",
        "@conda//:zmq",
    ],
)

cc_library(
    name = "user_key",
    srcs = ["user_key.cc"],
    hdrs = ["user_key.h"],
    deps = [
        ":job_key",
        "//common:files",
        "//common:status_macros",
        "//common/process",
        "//common/process:home_folder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "key_trial",
    srcs = ["key_trial.cc"],
    hdrs = ["key_trial.h"],
    deps = [
        ":address",
        ":job_key",
        ":sockets",
        "@conda//:absl",
        "@conda//:zmq",
    ],
)

cc_library(
    name = "sockets",
    srcs = ["sockets.cc"],
    hdrs = ["sockets.h"],
    deps = [
        ":job_key",
        "@conda//:absl",
        "@conda//:zmq",
    ],
)

cc_library(
    name = "listener",
    srcs = ["listener.cc"],
    hdrs = ["listener.h"],
    deps = [
        ":address",
        ":sockets",
        "@conda//:absl",
        "@conda//:crypto",
        "@conda//:zmq",
    ],
)

cc_library(
    name = "connection",
    srcs = ["connection.cc"],
    hdrs = ["connection.h"],
    deps = [
        ":address",
        ":sockets",
        "@conda//:absl",
        "@conda//:zmq",
    ],
)

cc_library(
    name = "complaints",
    srcs = ["complaints.cc"],
    hdrs = ["complaints.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "afterwards",
    srcs = ["afterwards.cc"],
    hdrs = ["afterwards.h"],
    deps = [
        ":join_target",
        "//common/process",
        "//common/process:arguments",
        "@conda//:absl",
    ],
)

cc_test(
    name = "security_test",
    size = "small",
    srcs = ["security_test.cc"],
    deps = [
        ":network",
        ":sockets",
        "//common:files",
        "//common/monitor:vitals",
        "//common/wire:codec",
        "@conda//:absl",
        "@conda//:gtest_main",
        "@conda//:zmq",
    ],
)
