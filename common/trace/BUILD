cc_library(
    name = "trace",
    srcs = ["trace.cc"],
    hdrs = ["trace.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//common:config",
        "//common:files",
        "//common:status_macros",
        "//common/monitor:vitals",
        "//common/process",
        "@conda//:absl",
        "@conda//:json",
    ],
)
