package(default_visibility = ["//:ps_and_up"])

cc_library(
    name = "line_file",
    srcs = ["line_file.cc"],
    hdrs = ["line_file.h"],
    deps = [
        "//common:descriptor",
        "//common:files",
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
    name = "run_directory",
    srcs = ["run_directory.cc"],
    hdrs = ["run_directory.h"],
    deps = [
        "//common:config",
        "//common:descriptor",
        "//common:files",
        "//common:status_macros",
        "//common/config_file",
        "//common/process",
        "//common/transport:cluster_file",
        "//ps/checkpoint",
        "//ps/checkpoint:index",
        "@conda//:absl",
    ],
)

cc_library(
    name = "model_writer",
    srcs = ["model_writer.cc"],
    hdrs = ["model_writer.h"],
    deps = [
        "//common:descriptor",
        "//common:files",
        "//common:status_macros",
        "//common/protocol:messages",
        "//common/safetensors:writer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "run_recorder",
    srcs = ["run_recorder.cc"],
    hdrs = ["run_recorder.h"],
    deps = [
        ":best_model",
        ":evaluation",
        ":event_log",
        ":folder_recorder",
        ":line_file",
        ":model_writer",
        "//common:files",
        "//common:json_depth",
        "//common:status_macros",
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
    name = "best_model",
    srcs = ["best_model.cc"],
    hdrs = ["best_model.h"],
    deps = [
        ":evaluation",
        "//common:config",
        "//common:files",
        "//common:json_depth",
        "//common:metrics",
        "//common:status_macros",
        "//common/protocol:messages",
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
