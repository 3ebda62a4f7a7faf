package(default_visibility = ["//visibility:public"])

cc_library(
    name = "text_decoder",
    srcs = ["text_decoder.cc"],
    hdrs = ["text_decoder.h"],
    deps = [
        "//common:status_macros",
        "//common:text",
        "@conda//:absl",
        "@conda//:icu",
    ],
)
