package(default_visibility = ["//visibility:public"])

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        "//common:text",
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
