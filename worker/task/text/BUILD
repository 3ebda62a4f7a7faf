package(default_visibility = ["//worker/task:__pkg__"])

cc_library(
    name = "flag_columns",
    srcs = ["flag_columns.cc"],
    hdrs = ["flag_columns.h"],
    deps = [
        "//common:config",
        "//common:status_macros",
        "//worker/data:classes",
        "//worker/data/files:input_error",
        "//worker/data/labels:row_labels",
        "//worker/data/labels:row_split",
        "//worker/data/labels:spelling",
        "//worker/data/table:columns",
        "//worker/data/table:labeled_table",
        "@conda//:absl",
    ],
)

cc_library(
    name = "table_labels",
    srcs = ["table_labels.cc"],
    hdrs = ["table_labels.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker/task:__pkg__",
    ],
    deps = [
        ":flag_columns",
        ":label_checks",
        "//common:config",
        "//common:status_macros",
        "//worker/data:classes",
        "//worker/data/files:input_error",
        "//worker/data/labels:census",
        "//worker/data/labels:label_list",
        "//worker/data/labels:row_labels",
        "//worker/data/table:labeled_table",
        "//worker/data/table:numbers",
        "@conda//:absl",
    ],
)

cc_library(
    name = "text_task",
    srcs = ["text_task.cc"],
    hdrs = ["text_task.h"],
    deps = [
        ":table_labels",
        "//common:config",
        "//common:status_macros",
        "//common:text",
        "//worker/data:text_dataset",
        "//worker/data/files:input_error",
        "//worker/data/labels:row_scorer",
        "//worker/data/labels:row_split",
        "//worker/data/table:labeled_table",
        "//worker/task:bert_source",
        "//worker/task:bert_task",
        "//worker/task:interface",
        "@conda//:absl",
    ],
)

cc_test(
    name = "text_task_test",
    size = "small",
    srcs = ["text_task_test.cc"],
    deps = [
        ":text_task",
        "//worker/data/labels:row_split",
        "//worker/data/testing:fixtures",
        "//worker/task/testing:tiny_bert",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "label_checks",
    srcs = ["label_checks.cc"],
    hdrs = ["label_checks.h"],
    deps = [
        "//common:config",
        "//common:status_macros",
        "//worker/data:classes",
        "//worker/data/files:input_error",
        "//worker/data/labels:label_list",
        "//worker/data/labels:spelling",
        "//worker/data/table:labeled_table",
        "//worker/data/table:numbers",
        "@conda//:absl",
    ],
)
