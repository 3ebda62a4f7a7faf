package(default_visibility = [
    "//tests/fuzz:__pkg__",
    "//worker/task:__subpackages__",
])

cc_library(
    name = "holdout_check",
    srcs = ["holdout_check.cc"],
    hdrs = ["holdout_check.h"],
    deps = [
        ":model_history",
        ":row_subset",
        ":sample_keys",
        ":training_record",
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/task:interface",
        "@conda//:absl",
    ],
)

cc_library(
    name = "image_split",
    srcs = ["image_split.cc"],
    hdrs = ["image_split.h"],
    deps = [
        "//common:config",
        "//common:philox",
        "//worker/data/files:input_error",
        "//worker/data/labels:row_split",
        "//worker/task/image:image_set",
        "@conda//:absl",
    ],
)

cc_library(
    name = "key_filter",
    srcs = ["key_filter.cc"],
    hdrs = ["key_filter.h"],
    deps = [
        "//worker/data:fingerprint",
        "@conda//:absl",
    ],
)

cc_library(
    name = "model_history",
    srcs = ["model_history.cc"],
    hdrs = ["model_history.h"],
    deps = [
        ":training_record",
        "//common:config",
        "//common:files",
        "//common:status_macros",
        "//common/config_file",
        "//worker/data/files:json_file",
        "//worker/data/hub",
        "@conda//:absl",
    ],
)

cc_library(
    name = "row_subset",
    srcs = ["row_subset.cc"],
    hdrs = ["row_subset.h"],
    deps = [
        "//common:config",
        "//worker/data:fingerprint",
        "//worker/task:interface",
    ],
)

cc_library(
    name = "sample_keys",
    srcs = ["sample_keys.cc"],
    hdrs = ["sample_keys.h"],
    deps = [
        ":image_split",
        "//common:config",
        "//common:status_macros",
        "//worker/data:fingerprint",
        "//worker/data/files:input_error",
        "//worker/task:interface",
        "//worker/task/image:image_set",
        "@conda//:absl",
    ],
)

cc_library(
    name = "training_record",
    srcs = ["training_record.cc"],
    hdrs = ["training_record.h"],
    deps = [
        ":key_filter",
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "@conda//:absl",
    ],
)

cc_test(
    name = "holdout_test",
    size = "small",
    srcs = ["holdout_test.cc"],
    deps = [
        ":key_filter",
        ":row_subset",
        ":training_record",
        "//common/config_file",
        "//worker/data/testing:fixtures",
        "//worker/task",
        "//worker/task/image:image_task",
        "//worker/task/testing:tiny_bert",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
