package(default_visibility = ["//worker/task:__pkg__"])

cc_library(
    name = "pretraining_scorer",
    srcs = ["pretraining_scorer.cc"],
    hdrs = ["pretraining_scorer.h"],
    deps = [
        "//worker/data:scorer",
        "//worker/data/corpus:corpus_dataset",
        "@conda//:absl",
    ],
)

cc_library(
    name = "pretraining_task",
    srcs = ["pretraining_task.cc"],
    hdrs = ["pretraining_task.h"],
    deps = [
        ":pretraining_scorer",
        "//common:config",
        "//common:status_macros",
        "//common/process",
        "//worker/data/corpus:corpus_cache",
        "//worker/data/corpus:corpus_dataset",
        "//worker/data/files:file_list",
        "//worker/data/files:input_error",
        "//worker/data/files:text_file",
        "//worker/data/hub:environment",
        "//worker/task:bert_source",
        "//worker/task:bert_task",
        "//worker/task:interface",
        "@conda//:absl",
    ],
)

cc_test(
    name = "pretraining_task_test",
    size = "small",
    srcs = ["pretraining_task_test.cc"],
    deps = [
        ":pretraining_task",
        "//common/safetensors:writer",
        "//worker/data/testing:fixtures",
        "@conda//:gtest_main",
    ],
)
