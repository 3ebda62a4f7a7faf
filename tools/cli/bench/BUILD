cc_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//common:status_macros",
        "//common:text",
        "//common/process:arguments",
        "@conda//:absl",
    ],
)

cc_library(
    name = "points",
    srcs = ["points.cc"],
    hdrs = ["points.h"],
    deps = [
        ":options",
        "//common:config",
        "//common:status_macros",
        "//common:text",
        "//common/config_file",
        "@conda//:absl",
    ],
)

cc_library(
    name = "measurement",
    srcs = ["measurement.cc"],
    hdrs = ["measurement.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "run_files",
    srcs = ["run_files.cc"],
    hdrs = ["run_files.h"],
    deps = [
        ":measurement",
        "//common:files",
        "//common:status_macros",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = [
        "//common/process",
        "@conda//:absl",
    ],
)

cc_library(
    name = "synthetic",
    srcs = ["synthetic.cc"],
    hdrs = ["synthetic.h"],
    deps = [
        "//common:config",
        "//common:files",
        "//common:status_macros",
        "//common:text",
        "//worker/task",
        "@conda//:absl",
    ],
)

cc_library(
    name = "trial",
    srcs = ["trial.cc"],
    hdrs = ["trial.h"],
    deps = [
        ":machine",
        ":measurement",
        ":options",
        ":points",
        ":run_files",
        ":synthetic",
        "//common:files",
        "//common:status_macros",
        "//common/process",
        "//common/process:child",
        "@conda//:absl",
    ],
)

cc_library(
    name = "report",
    srcs = [
        "chart.cc",
        "chart.h",
        "plots.cc",
        "report.cc",
        "report_json.cc",
        "table.cc",
    ],
    hdrs = ["report.h"],
    deps = [
        ":machine",
        ":measurement",
        ":options",
        ":points",
        "//common:text",
        "//common/process",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "sweep",
    srcs = ["sweep.cc"],
    hdrs = ["sweep.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":options",
        ":report",
        ":synthetic",
        ":trial",
        "//common:files",
        "//common:status_macros",
        "//common/process",
        "//tools/cli:slurm",
        "//worker/devices:device_choice",
        "//worker/task",
        "@conda//:absl",
    ],
)

cc_test(
    name = "points_test",
    size = "small",
    srcs = ["points_test.cc"],
    deps = [
        ":options",
        ":points",
        "//common:files",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "measurement_test",
    size = "small",
    srcs = ["measurement_test.cc"],
    deps = [
        ":machine",
        ":measurement",
        ":run_files",
        "//common:files",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "report_test",
    size = "small",
    srcs = ["report_test.cc"],
    deps = [
        ":report",
        "@conda//:gtest_main",
    ],
)
