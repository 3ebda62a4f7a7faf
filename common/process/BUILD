package(default_visibility = ["//visibility:public"])

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        ":cpu_quota",
        "//common:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "cpu_quota",
    srcs = ["cpu_quota.cc"],
    hdrs = ["cpu_quota.h"],
    deps = [
        "@conda//:absl",
    ],
)

cc_test(
    name = "cpu_quota_test",
    size = "small",
    srcs = ["cpu_quota_test.cc"],
    deps = [
        ":cpu_quota",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "home_folder",
    srcs = ["home_folder.cc"],
    hdrs = ["home_folder.h"],
    deps = [
        ":process",
        "@conda//:absl",
    ],
)

cc_library(
    name = "arguments",
    srcs = ["arguments.cc"],
    hdrs = ["arguments.h"],
    deps = [
        ":process",
        "//common:status_macros",
        "//common:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "child",
    srcs = ["child.cc"],
    hdrs = ["child.h"],
    deps = [
        ":process",
        "//common:files",
        "//common:text",
        "@conda//:absl",
    ],
)
