cc_library(
    name = "script_worker",
    srcs = ["script_worker.cc"],
    hdrs = ["script_worker.h"],
    visibility = ["//worker:__pkg__"],
    deps = [
        "//common:files",
        "//common:installation",
        "//common:status_macros",
        "//common:text",
        "//common/process",
        "//common/process:arguments",
        "//common/process:child",
        "//common/transport:afterwards",
        "//common/transport:join_target",
        "//worker/devices:device_choice",
        "@conda//:absl",
    ],
)
