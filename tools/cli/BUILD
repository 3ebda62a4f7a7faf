cc_library(
    name = "post",
    srcs = ["post.cc"],
    hdrs = ["post.h"],
    deps = [
        "//common:status_macros",
        "//common/process:child",
        "@conda//:absl",
    ],
)

cc_library(
    name = "resources",
    srcs = ["resources.cc"],
    hdrs = ["resources.h"],
    deps = [
        ":slurm",
        "//common:config",
        "//common:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "scale_request",
    srcs = ["scale_request.cc"],
    hdrs = ["scale_request.h"],
    deps = [
        "//common:files",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "status_client",
    srcs = ["status_client.cc"],
    hdrs = ["status_client.h"],
    deps = [
        "//common:status_macros",
        "//common/protocol:messages",
        "//common/transport:join_target",
        "//common/transport:network",
        "@conda//:absl",
    ],
)

cc_library(
    name = "job_watch",
    srcs = ["job_watch.cc"],
    hdrs = ["job_watch.h"],
    deps = [
        ":status_client",
        "//common/transport:cluster_file",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "supervisor",
    srcs = ["supervisor.cc"],
    hdrs = ["supervisor.h"],
    deps = [
        ":job_commands",
        ":job_watch",
        ":memory_file",
        ":orphans",
        ":post",
        ":scale_request",
        ":status_client",
        ":worker_pool",
        "//common:status_macros",
        "//common/process",
        "//common/transport:cluster_file",
        "//ps:resolved_config",
        "//ps/run:console",
        "@conda//:absl",
    ],
)

cc_test(
    name = "resources_test",
    size = "small",
    srcs = ["resources_test.cc"],
    deps = [
        ":resources",
        ":scontrol",
        "@conda//:gtest_main",
    ],
)

cc_binary(
    name = "shoal",
    srcs = [
        "bench.cc",
        "commands.h",
        "doctor.cc",
        "export.cc",
        "keygen.cc",
        "main.cc",
        "prepare.cc",
        "run_model.cc",
        "run_model.h",
        "scale.cc",
        "score.cc",
        "status.cc",
        "stop.cc",
        "train.cc",
    ],
    visibility = ["//:tools_and_up"],
    deps = [
        ":launch",
        ":node_metrics",
        ":scale_request",
        ":status_client",
        "//common:chunk_layout",
        "//common:files",
        "//common:folders",
        "//common:installation",
        "//common:json_depth",
        "//common:status_macros",
        "//common:step_plan",
        "//common:text",
        "//common/config_file",
        "//common/process",
        "//common/process:arguments",
        "//common/process:child",
        "//common/transport:cluster_file",
        "//common/transport:job_key",
        "//common/transport:join_target",
        "//ps/checkpoint",
        "//ps/run:best_folder",
        "//ps/run:model_writer",
        "//ps/run:run_directory",
        "//tools/cli/bench:options",
        "//tools/cli/bench:sweep",
        "//worker/devices:examination",
        "//worker/task",
        "@conda//:absl",
        "@conda//:json",
        "@conda//:zmq",
    ],
)

cc_library(
    name = "launch",
    srcs = ["launch.cc"],
    hdrs = ["launch.h"],
    deps = [
        ":gpu_count",
        ":job_commands",
        ":requeue",
        ":resources",
        ":slurm",
        ":supervisor",
        "//common:config",
        "//common:status_macros",
        "//common:text",
        "//common/config_file",
        "//common/monitor:metrics_server",
        "//common/process",
        "//common/process:arguments",
        "//common/process:child",
        "//ps/run:run_directory",
        "//worker/devices:device_choice",
        "//worker/task",
        "@conda//:absl",
    ],
)

cc_library(
    name = "slurm",
    srcs = ["slurm.cc"],
    hdrs = ["slurm.h"],
    visibility = ["//tools/cli/bench:__pkg__"],
    deps = [
        ":scontrol",
        "//common:status_macros",
        "//common:text",
        "//common/process",
        "//common/process:child",
        "@conda//:absl",
    ],
)

cc_library(
    name = "gpu_count",
    srcs = ["gpu_count.cc"],
    hdrs = ["gpu_count.h"],
    linkopts = ["-ldl"],
)

cc_library(
    name = "log_echo",
    srcs = ["log_echo.cc"],
    hdrs = ["log_echo.h"],
    deps = [
        "//common:text",
        "//common/process",
        "@conda//:absl",
    ],
)

cc_test(
    name = "log_echo_test",
    size = "small",
    srcs = ["log_echo_test.cc"],
    deps = [
        ":log_echo",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "job_commands",
    srcs = ["job_commands.cc"],
    hdrs = ["job_commands.h"],
    deps = [
        ":memory_file",
        ":node_metrics",
        ":post",
        ":resources",
        "//common:config",
        "//common:descriptor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "memory_file",
    srcs = ["memory_file.cc"],
    hdrs = ["memory_file.h"],
    deps = [
        "//common:descriptor",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "node_metrics",
    srcs = ["node_metrics.cc"],
    hdrs = ["node_metrics.h"],
    deps = [
        "//common/process",
        "//common/transport:address",
        "@conda//:absl",
    ],
)

cc_library(
    name = "orphans",
    srcs = ["orphans.cc"],
    hdrs = ["orphans.h"],
    deps = [
        "@conda//:absl",
    ],
)

cc_library(
    name = "output_relay",
    srcs = ["output_relay.cc"],
    hdrs = ["output_relay.h"],
    deps = [
        "@conda//:absl",
    ],
)

cc_library(
    name = "requeue",
    srcs = ["requeue.cc"],
    hdrs = ["requeue.h"],
    deps = [
        ":scontrol",
        "//common:config",
        "//common:files",
        "//common:status_macros",
        "//common/config_file",
        "//common/process",
        "//common/transport:address",
        "//ps/checkpoint",
        "//ps/run:run_directory",
        "@conda//:absl",
    ],
)

cc_library(
    name = "scontrol",
    srcs = ["scontrol.cc"],
    hdrs = ["scontrol.h"],
    deps = [
        ":memory_file",
        "//common:files",
        "//common:status_macros",
        "//common/process",
        "//common/process:child",
        "@conda//:absl",
    ],
)

cc_library(
    name = "worker_pool",
    srcs = ["worker_pool.cc"],
    hdrs = ["worker_pool.h"],
    deps = [
        ":job_commands",
        ":job_watch",
        ":log_echo",
        ":orphans",
        ":output_relay",
        ":post",
        "//common:status_macros",
        "//common/process",
        "@conda//:absl",
    ],
)
