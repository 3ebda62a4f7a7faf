package(default_visibility = ["//visibility:public"])

cc_library(
    name = "vitals",
    srcs = ["vitals.cc"],
    hdrs = ["vitals.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "metrics_server",
    srcs = ["metrics_server.cc"],
    hdrs = ["metrics_server.h"],
    deps = [
        ":vitals",
        "//common:status_macros",
        "//common:text",
        "//common/process",
        "//common/process:arguments",
        "//common/transport:address",
        "@conda//:absl",
        "@conda//:prometheus",
    ],
)

cc_library(
    name = "metrics_stand_in",
    srcs = ["metrics_stand_in.cc"],
    hdrs = ["metrics_stand_in.h"],
    deps = [
        ":metrics_server",
        "//common:files",
        "//common:status_macros",
        "//common/process",
        "//common/process:arguments",
        "//common/transport:address",
        "@conda//:absl",
    ],
)
