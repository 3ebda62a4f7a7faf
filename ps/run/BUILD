package(default_visibility = ["//:ps_and_up"])

cc_library(
    name = "line_file",
    srcs = ["line_file.cc"],
    hdrs = ["line_file.h"],
    deps = [
        "//common:descriptor",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "console",
    srcs = ["console.cc"],
    hdrs = ["console.h"],
    deps = [
        ":line_file",
        "//common:text",
        "//common/process",
        "//ps/coordinator:recorder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "folder_lock",
    srcs = ["folder_lock.cc"],
    hdrs = ["folder_lock.h"],
    deps = [
        "//common:descriptor",
        "//common:files",
        "//common:folders",
        "//common:status_macros",
        "//common:system_failure",
        "//common/process",
        "//common/transport:address",
        "@conda//:absl",
        "@conda//:xxhash",
    ],
)

cc_library(
    name = "summary",
    srcs = ["summary.cc"],
    hdrs = ["summary.h"],
    deps = [
        "//common:json_depth",
        "//common/protocol:limits",
        "//ps/coordinator:recorder",
        "@conda//:json",
    ],
)

cc_library(
    name = "run_directory",
    srcs = ["run_directory.cc"],
    hdrs = ["run_directory.h"],
    deps = [
        ":folder_lock",
        ":model_writer",
        ":summary",
        "//common:config",
        "//common:files",
        "//common:folders",
        "//common:status_macros",
        "//common/config_file",
        "//common/transport:cluster_file",
        "//ps/checkpoint",
        "//ps/checkpoint:index",
        "@conda//:absl",
    ],
)

cc_library(
    name = "model_layout",
    srcs = ["model_layout.cc"],
    hdrs = ["model_layout.h"],
    deps = [
        "//common:parameters",
        "//common/safetensors:writer",
    ],
)

cc_library(
    name = "model_reader",
    srcs = ["model_reader.cc"],
    hdrs = ["model_reader.h"],
    deps = [
        ":model_layout",
        "//common:descriptor",
        "//common:parameters",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "model_writer",
    srcs = ["model_writer.cc"],
    hdrs = ["model_writer.h"],
    deps = [
        ":model_layout",
        ":model_reader",
        "//common:files",
        "//common:status_macros",
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "run_history",
    srcs = ["run_history.cc"],
    hdrs = ["run_history.h"],
    deps = [
        ":event_log",
        ":line_file",
        "//common:files",
        "//common:json_depth",
        "//common:status_macros",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "run_recorder",
    srcs = ["run_recorder.cc"],
    hdrs = ["run_recorder.h"],
    deps = [
        ":best_model",
        ":evaluation",
        ":folder_recorder",
        ":model_writer",
        ":run_history",
        ":summary",
        "//common:files",
        "//common:folders",
        "//common:status_macros",
        "//common:step_plan",
        "//common:text",
        "//common/monitor:vitals",
        "//common/process",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "folder_recorder",
    srcs = ["folder_recorder.cc"],
    hdrs = ["folder_recorder.h"],
    deps = [
        ":console",
        ":run_directory",
        "//common/monitor:vitals",
        "//common/transport:cluster_file",
        "//ps/coordinator:recorder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "evaluation",
    srcs = ["evaluation.cc"],
    hdrs = ["evaluation.h"],
    deps = [
        "//common:config",
        "//common:metrics",
        "//common:scores",
        "//common:tally",
        "//common:text",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "best_folder",
    srcs = ["best_folder.cc"],
    hdrs = ["best_folder.h"],
    deps = [
        ":evaluation",
        ":model_reader",
        ":model_writer",
        "//common:config",
        "//common:files",
        "//common:folders",
        "//common:json_depth",
        "//common:status_macros",
        "//common/protocol:messages",
        "//ps/checkpoint:checksums",
        "//ps/checkpoint:index",
        "@conda//:absl",
    ],
)

cc_library(
    name = "best_model",
    srcs = ["best_model.cc"],
    hdrs = ["best_model.h"],
    deps = [
        ":best_folder",
        ":evaluation",
        ":line_file",
        ":model_reader",
        "//common:folders",
        "//common:json_depth",
        "//common:parameters",
        "//common:status_macros",
        "//ps/checkpoint",
        "//ps/checkpoint:index",
        "@conda//:absl",
    ],
)

cc_library(
    name = "scoring_recorder",
    srcs = ["scoring_recorder.cc"],
    hdrs = ["scoring_recorder.h"],
    deps = [
        ":evaluation",
        ":folder_recorder",
        "//common:files",
        "//common:folders",
        "//common:status_macros",
        "//common:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "event_log",
    srcs = ["event_log.cc"],
    hdrs = ["event_log.h"],
    deps = [
        ":line_file",
        "//common:files",
        "//common:status_macros",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_test(
    name = "folder_lock_test",
    size = "small",
    srcs = ["folder_lock_test.cc"],
    deps = [
        ":folder_lock",
        "//common:files",
        "//common:folders",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "run_recorder_test",
    size = "small",
    srcs = ["run_recorder_test.cc"],
    deps = [
        ":run_recorder",
        "//common:folders",
        "//common/config_file",
        "//ps/checkpoint:checksums",
        "@conda//:gtest_main",
    ],
)
