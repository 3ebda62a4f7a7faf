package(default_visibility = ["//:ps_and_up"])

cc_library(
    name = "kernels",
    srcs = ["kernels.cc"],
    hdrs = ["kernels.h"],
    # Highway includes the file again for each instruction set.
    textual_hdrs = ["kernels.cc"],
    deps = [
        "//common:fixed_point",
        "@conda//:absl",
        "@conda//:hwy",
    ],
)

cc_library(
    name = "optimizer",
    srcs = ["optimizer.cc"],
    hdrs = ["optimizer.h"],
    deps = [
        ":kernels",
        "//common:config",
        "//common:name_pattern",
        "//common:parameters",
        "//common:status_macros",
        "//common:text",
        "//common/config_file:earlier_release",
        "//common/protocol:messages",
        "@conda//:absl",
    ],
)

cc_library(
    name = "schedule",
    srcs = ["schedule.cc"],
    hdrs = ["schedule.h"],
    deps = [
        "//common:config",
        "//common:final_rate",
    ],
)

cc_test(
    name = "optimizer_test",
    size = "small",
    srcs = ["optimizer_test.cc"],
    deps = [
        ":optimizer",
        ":schedule",
        "//common/config_file:earlier_release",
        "@conda//:gtest_main",
        "@conda//:hwy",
    ],
)
