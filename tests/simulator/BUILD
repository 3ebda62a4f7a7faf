package(default_testonly = True)

cc_library(
    name = "random",
    hdrs = ["random.h"],
    deps = [
        "@conda//:absl",
    ],
)

cc_library(
    name = "world",
    srcs = ["world.cc"],
    hdrs = ["world.h"],
    deps = [
        ":random",
        "@conda//:absl",
    ],
)

cc_library(
    name = "scenario",
    srcs = ["scenario.cc"],
    hdrs = ["scenario.h"],
    deps = [
        ":random",
        "//common:config",
        "@conda//:absl",
    ],
)

cc_library(
    name = "toy_model",
    srcs = ["toy_model.cc"],
    hdrs = ["toy_model.h"],
    deps = [
        ":scenario",
        "//common:chunk_layout",
        "//common:fixed_point",
        "//common:step_plan",
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "reference",
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    deps = [
        ":toy_model",
        "//common:config",
        "//ps/coordinator:decision",
        "//ps/coordinator:recorder",
        "//ps/optimizer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "ledger",
    srcs = ["ledger.cc"],
    hdrs = ["ledger.h"],
    deps = [
        ":toy_model",
        "//common:fixed_point",
        "//common/protocol:messages",
        "//common/protocol:packing",
    ],
)

cc_library(
    name = "history",
    srcs = ["history.cc"],
    hdrs = ["history.h"],
    deps = [
        ":ledger",
        ":reference",
        ":scenario",
        ":toy_model",
        ":world",
        "//common:status_macros",
        "//ps/coordinator:archive",
        "//ps/coordinator:recorder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "inspector",
    srcs = ["inspector.cc"],
    hdrs = ["inspector.h"],
    deps = [
        ":history",
        ":ledger",
        "//common/protocol:messages",
        "//common/protocol:packing",
        "//ps/shard:shard_node",
        "@conda//:absl",
    ],
)

cc_library(
    name = "memory_archive",
    srcs = ["memory_archive.cc"],
    hdrs = ["memory_archive.h"],
    deps = [
        ":history",
        ":world",
        "//common:status_macros",
        "//ps/coordinator:archive",
        "@conda//:absl",
    ],
)

cc_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = [
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "wire",
    srcs = ["wire.cc"],
    hdrs = ["wire.h"],
    deps = [
        ":describe",
        ":scenario",
        ":world",
        "//common/protocol:messages",
        "//common/protocol:transfer",
        "//common/transport:shared_links",
        "@conda//:absl",
    ],
)

cc_library(
    name = "toy_worker",
    srcs = ["toy_worker.cc"],
    hdrs = ["toy_worker.h"],
    deps = [
        ":inspector",
        ":toy_model",
        ":world",
        "//common:shared_segment",
        "//worker/client:worker_node",
        "@conda//:absl",
    ],
)

cc_library(
    name = "repeat_checker",
    srcs = ["repeat_checker.cc"],
    hdrs = ["repeat_checker.h"],
    deps = [
        ":describe",
        ":world",
        "//common/protocol:messages",
        "//common/protocol:transfer",
    ],
)

cc_library(
    name = "cluster",
    srcs = ["cluster.cc"],
    hdrs = ["cluster.h"],
    deps = [
        ":describe",
        ":history",
        ":inspector",
        ":ledger",
        ":memory_archive",
        ":repeat_checker",
        ":toy_model",
        ":toy_worker",
        ":wire",
        ":world",
        "//common/config_file",
        "//common/protocol:node",
        "//ps/coordinator",
        "//ps/shard:shard_node",
        "//worker/client:worker_node",
        "@conda//:absl",
    ],
)

cc_library(
    name = "faults",
    srcs = ["faults.cc"],
    hdrs = ["faults.h"],
    deps = [
        ":cluster",
        ":scenario",
        ":world",
        "@conda//:absl",
    ],
)

cc_library(
    name = "simulation",
    srcs = ["simulation.cc"],
    hdrs = ["simulation.h"],
    deps = [
        ":cluster",
        ":faults",
        ":scenario",
        ":world",
        "@conda//:absl",
    ],
)

cc_binary(
    name = "simulate",
    srcs = ["main.cc"],
    deps = [
        ":simulation",
        "@conda//:absl",
    ],
)

cc_test(
    name = "simulation_test",
    size = "medium",
    srcs = ["simulation_test.cc"],
    deps = [
        ":simulation",
        "@conda//:gtest_main",
    ],
)
