package(default_visibility = ["//:ps_and_up"])

cc_library(
    name = "archive",
    hdrs = ["archive.h"],
    deps = [
        "//common:config",
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "recorder",
    hdrs = ["recorder.h"],
    deps = [
        "//common:config",
        "//common/protocol:messages",
        "//common/transport:cluster_file",
        "@conda//:absl",
    ],
)

cc_library(
    name = "pace",
    srcs = ["pace.cc"],
    hdrs = ["pace.h"],
    deps = [
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "lease_table",
    srcs = ["lease_table.cc"],
    hdrs = ["lease_table.h"],
    deps = [
        ":pace",
        "//common:tally",
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "decision",
    srcs = ["decision.cc"],
    hdrs = ["decision.h"],
    deps = [
        ":loss_scale",
        ":recorder",
        "//common:config",
        "//common:tally",
        "//common/protocol:messages",
        "//ps/optimizer",
        "//ps/optimizer:schedule",
        "@conda//:absl",
    ],
)

cc_library(
    name = "job",
    srcs = [
        "job.cc",
        "model_difference.cc",
    ],
    hdrs = [
        "job.h",
        "model_difference.h",
    ],
    deps = [
        "//common:chunk_layout",
        "//common:config",
        "//common:json_depth",
        "//common:parameters",
        "//common:status_macros",
        "//common:step_plan",
        "//common:text",
        "//common/protocol:messages",
        "//ps/optimizer",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    deps = [
        "//common:config",
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "roster",
    srcs = ["roster.cc"],
    hdrs = ["roster.h"],
    deps = [
        ":placement",
        "//common/protocol:messages",
        "//common/transport:cluster_file",
        "@conda//:absl",
    ],
)

cc_library(
    name = "data_check",
    srcs = ["data_check.cc"],
    hdrs = ["data_check.h"],
    deps = [
        "//common:tally",
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "disk_wait",
    srcs = ["disk_wait.cc"],
    hdrs = ["disk_wait.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "due_requests",
    hdrs = ["due_requests.h"],
    deps = [
        "//common/protocol:messages",
        "//common/protocol:transfer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "stuck_watch",
    srcs = ["stuck_watch.cc"],
    hdrs = ["stuck_watch.h"],
    deps = [
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "saver",
    srcs = ["saver.cc"],
    hdrs = ["saver.h"],
    deps = [
        ":archive",
        ":due_requests",
        ":job",
        "//common/protocol:messages",
        "//common/protocol:transfer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "sequencer",
    srcs = ["sequencer.cc"],
    hdrs = ["sequencer.h"],
    deps = [
        ":decision",
        ":job",
        ":lease_table",
        ":loss_scale",
        ":placement",
        ":recorder",
        ":roster",
        "//common:status_macros",
        "//common:text",
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = [
        ":job",
        ":lease_table",
        ":placement",
        ":roster",
        "//common/protocol:messages",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "director",
    srcs = ["director.cc"],
    hdrs = ["director.h"],
    deps = [
        ":archive",
        ":data_check",
        ":disk_wait",
        ":due_requests",
        ":job",
        ":lease_table",
        ":placement",
        ":recorder",
        ":roster",
        ":saver",
        ":sequencer",
        "//common/protocol:messages",
        "//common/protocol:transfer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "coordinator",
    srcs = ["coordinator.cc"],
    hdrs = ["coordinator.h"],
    deps = [
        ":archive",
        ":data_check",
        ":director",
        ":job",
        ":lease_table",
        ":recorder",
        ":roster",
        ":status",
        ":stuck_watch",
        "//common:config",
        "//common:status_macros",
        "//common:text",
        "//common/config_file",
        "//common/protocol:node",
        "//common/transport:address",
        "@conda//:absl",
    ],
)

[cc_test(
    name = library + "_test",
    size = "small",
    srcs = [library + "_test.cc"],
    deps = [
        library,
        "@conda//:gtest_main",
    ],
) for library in [
    "data_check",
    "decision",
    "stuck_watch",
    "lease_table",
    "placement",
    "roster",
]]

cc_library(
    name = "loss_scale",
    srcs = ["loss_scale.cc"],
    hdrs = ["loss_scale.h"],
    deps = [
        "//common:config",
        "//common/protocol:messages",
    ],
)
