package(default_visibility = ["//visibility:public"])

cc_library(
    name = "config_file",
    srcs = [
        "best_metric.cc",
        "best_metric.h",
        "combinations.cc",
        "combinations.h",
        "config_file.cc",
        "key_effects.cc",
        "keys.cc",
        "keys.h",
        "settings.cc",
        "settings.h",
        "shipped.cc",
        "shipped.h",
        "typed_paths.cc",
        "typed_paths.h",
        "typing_mistakes.cc",
        "typing_mistakes.h",
        "values.cc",
        "values.h",
        "yaml_text.cc",
        "yaml_text.h",
    ],
    hdrs = [
        "config_file.h",
        "key_effects.h",
    ],
    deps = [
        ":earlier_release",
        "//common:config",
        "//common:files",
        "//common:final_rate",
        "//common:installation",
        "//common:metrics",
        "//common:status_macros",
        "//common:text",
        "//common/encoding:text_decoder",
        "@conda//:absl",
        "@conda//:yaml",
    ],
)

cc_library(
    name = "earlier_release",
    srcs = ["earlier_release.cc"],
    hdrs = ["earlier_release.h"],
    deps = [
        "//common:config",
        "@conda//:absl",
    ],
)

cc_test(
    name = "config_file_test",
    size = "small",
    srcs = [
        "config_file_test.cc",
        "key_effects_test.cc",
    ],
    deps = [
        ":config_file",
        "//common:files",
        "@conda//:gtest_main",
    ],
)
