package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "classes",
    srcs = ["classes.cc"],
    hdrs = ["classes.h"],
    deps = [
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:utf8",
        "//worker/data/labels:class_file",
        "//worker/data/labels:spelling",
        "@conda//:absl",
    ],
)

cc_library(
    name = "dataset",
    hdrs = ["dataset.h"],
    deps = [
        "//models:batch",
        "@conda//:absl",
    ],
)

cc_library(
    name = "fingerprint",
    hdrs = ["fingerprint.h"],
    deps = ["@conda//:xxhash"],
)

cc_library(
    name = "holdout",
    srcs = ["holdout.cc"],
    hdrs = ["holdout.h"],
    deps = [
        "//common:config",
        "//common:permutation",
        "//worker/data/files:input_error",
        "@conda//:absl",
    ],
)

cc_library(
    name = "scorer",
    hdrs = ["scorer.h"],
    deps = [
        "//common:scores",
        "//models:outputs",
    ],
)

cc_library(
    name = "text_dataset",
    srcs = ["text_dataset.cc"],
    hdrs = ["text_dataset.h"],
    deps = [
        ":dataset",
        ":fingerprint",
        "//worker/data/labels:row_labels",
        "//worker/data/tokenizer",
    ],
)

cc_test(
    name = "classes_test",
    size = "small",
    srcs = ["classes_test.cc"],
    deps = [
        ":classes",
        "//worker/data/testing:fixtures",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
