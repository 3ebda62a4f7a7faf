package(default_visibility = ["//visibility:public"])

cc_library(
    name = "config_file",
    srcs = [
        "combinations.cc",
        "combinations.h",
        "config_file.cc",
        "keys.cc",
        "keys.h",
        "shipped.cc",
        "shipped.h",
        "values.cc",
        "values.h",
        "yaml_text.cc",
        "yaml_text.h",
    ],
    hdrs = ["config_file.h"],
    deps = [
        "//common:config",
        "//common:files",
        "//common:installation",
        "//common:metrics",
        "//common:status_macros",
        "//common:text",
        "//common/encoding:text_decoder",
        "@conda//:absl",
        "@conda//:yaml",
    ],
)

cc_test(
    name = "config_file_test",
    size = "small",
    srcs = ["config_file_test.cc"],
    deps = [
        ":config_file",
        "//common:files",
        "@conda//:gtest_main",
    ],
)
