package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "census",
    srcs = ["census.cc"],
    hdrs = ["census.h"],
    deps = [
        ":spelling",
        "//common:text",
        "//worker/data:classes",
        "//worker/data/files:utf8",
        "@conda//:absl",
    ],
)

cc_library(
    name = "label_list",
    srcs = ["label_list.cc"],
    hdrs = ["label_list.h"],
    deps = [
        "//worker/data/files:json_file",
        "//worker/data/files:utf8",
        "@conda//:absl",
    ],
)

cc_library(
    name = "row_labels",
    srcs = ["row_labels.cc"],
    hdrs = ["row_labels.h"],
    deps = [
        "//common:config",
        "//models:batch",
        "@conda//:absl",
        "@conda//:xxhash",
    ],
)

cc_library(
    name = "row_scorer",
    srcs = ["row_scorer.cc"],
    hdrs = ["row_scorer.h"],
    deps = [
        ":row_labels",
        "//worker/data:fingerprint",
        "//worker/data:scorer",
        "//worker/data/files:json_string",
        "@conda//:absl",
    ],
)

cc_library(
    name = "row_split",
    hdrs = ["row_split.h"],
    deps = [
        "//common:config",
        "//common:status_macros",
        "//worker/data:holdout",
        "@conda//:absl",
    ],
)

cc_library(
    name = "spelling",
    srcs = ["spelling.cc"],
    hdrs = ["spelling.h"],
    deps = [
        "@conda//:absl",
        "@conda//:utf8proc",
    ],
)

cc_test(
    name = "labels_test",
    size = "small",
    srcs = ["labels_test.cc"],
    deps = [
        ":census",
        ":label_list",
        ":row_scorer",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "class_file",
    srcs = ["class_file.cc"],
    hdrs = ["class_file.h"],
    deps = [
        ":spelling",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "//worker/data/files:text_file",
        "//worker/data/files:utf8",
        "@conda//:absl",
    ],
)
