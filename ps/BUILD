cc_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    visibility = ["//:tools_and_up"],
    deps = [
        ":addresses",
        ":protection",
        "//common:config",
        "//common:status_macros",
        "//common/config_file",
        "//common/monitor:vitals",
        "//common/process",
        "//common/trace",
        "//common/transport:address",
        "//common/transport:afterwards",
        "//common/transport:join_target",
        "//common/transport:network",
        "//common/transport:node_loop",
        "//ps/checkpoint",
        "//ps/checkpoint:disk_archive",
        "//ps/coordinator",
        "//ps/run:console",
        "//ps/run:run_directory",
        "//ps/run:run_recorder",
        "//ps/run:scoring_recorder",
        "//ps/shard:shard_node",
        "@conda//:absl",
        "@conda//:xxhash",
    ],
)

cc_binary(
    name = "shoal-server",
    srcs = ["main.cc"],
    visibility = ["//:tools_and_up"],
    deps = [
        ":resolved_config",
        ":server",
        "//common:files",
        "//common:status_macros",
        "//common/config_file",
        "//common/monitor:metrics_server",
        "//common/process",
        "//common/process:arguments",
        "//common/transport:afterwards",
        "@conda//:absl",
    ],
)

cc_library(
    name = "resolved_config",
    srcs = ["resolved_config.cc"],
    hdrs = ["resolved_config.h"],
    visibility = ["//:tools_and_up"],
    deps = [
        "//common:config",
        "//common:status_macros",
        "//common/config_file",
        "@conda//:absl",
    ],
)

cc_library(
    name = "addresses",
    srcs = ["addresses.cc"],
    hdrs = ["addresses.h"],
    deps = [
        "//common:config",
        "//common:status_macros",
        "//common/protocol:messages",
        "//common/transport:address",
        "@conda//:absl",
    ],
)

cc_library(
    name = "protection",
    srcs = ["protection.cc"],
    hdrs = ["protection.h"],
    deps = [
        "//common:config",
        "//common:files",
        "//common:status_macros",
        "//common/process",
        "//common/transport:job_key",
        "//common/transport:user_key",
        "@conda//:absl",
    ],
)
