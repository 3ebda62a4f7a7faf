package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "device_choice",
    srcs = ["device_choice.cc"],
    hdrs = ["device_choice.h"],
    deps = [
        ":cuda_plugin",
        ":plugin_loader",
        ":self_check",
        "//common:config",
        "//common:status_macros",
        "//common:text",
        "//models:device",
        "//worker/cpu:cpu_device",
        "//worker/cpu:kernel_names",
        "@conda//:absl",
    ],
)

cc_library(
    name = "cuda_plugin",
    hdrs = ["cuda_plugin.h"],
    deps = [
        "//common:precision",
        "//models:device",
        "@conda//:absl",
    ],
)

cc_library(
    name = "plugin_loader",
    srcs = ["plugin_loader.cc"],
    hdrs = ["plugin_loader.h"],
    linkopts = ["-ldl"],
    visibility = ["//visibility:private"],
    deps = [
        ":cuda_plugin",
        "//common:files",
        "//common:installation",
        "//common:status_macros",
        "//common:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "elements",
    hdrs = ["elements.h"],
    deps = [
        "//common:precision",
        "//models:device",
    ],
)

cc_library(
    name = "examination",
    srcs = ["examination.cc"],
    hdrs = ["examination.h"],
    deps = [
        ":cases",
        ":comparison",
        ":cuda_plugin",
        ":device_choice",
        ":plugin_loader",
        ":self_check",
        "//common:status_macros",
        "//common:text",
        "//worker/cpu:cpu_device",
        "//worker/cpu:kernels",
        "@conda//:absl",
        "@conda//:dnnl",
    ],
)

cc_library(
    name = "comparison",
    srcs = ["comparison.cc"],
    hdrs = ["comparison.h"],
    deps = [
        ":elements",
        "//common:philox",
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
        "@conda//:hwy",
    ],
)

cc_library(
    name = "cases",
    srcs = [
        "case_inputs.h",
        "case_lists.cc",
        "cases.cc",
        "image_cases.cc",
        "loss_cases.cc",
    ],
    hdrs = [
        "case_lists.h",
        "cases.h",
    ],
    deps = [
        ":comparison",
        "//models:device",
        "@conda//:absl",
    ],
)

cc_library(
    name = "self_check",
    srcs = ["self_check.cc"],
    hdrs = ["self_check.h"],
    deps = [
        ":cases",
        ":comparison",
        "//common:fixed_point",
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
    ],
)

cc_test(
    name = "device_choice_test",
    size = "small",
    srcs = ["device_choice_test.cc"],
    deps = [
        ":device_choice",
        "//common:files",
        "@conda//:gtest_main",
    ],
)
