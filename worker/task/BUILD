package(default_visibility = ["//worker/task:__subpackages__"])

cc_library(
    name = "bert_head",
    srcs = ["bert_head.cc"],
    hdrs = ["bert_head.h"],
    deps = [
        ":class_names",
        ":model_config",
        "//common:config",
        "//models:bert",
        "//worker/data:classes",
        "//worker/data/files:input_error",
        "@conda//:absl",
    ],
)

cc_library(
    name = "bert_settings",
    srcs = ["bert_settings.cc"],
    hdrs = ["bert_settings.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker/task:__subpackages__",
    ],
    deps = [
        ":model_config",
        "//common:config",
        "//common:status_macros",
        "//models:bert",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "//worker/data/tokenizer:spec",
        "@conda//:absl",
    ],
)

cc_library(
    name = "bert_source",
    srcs = ["bert_source.cc"],
    hdrs = ["bert_source.h"],
    deps = [
        ":bert_settings",
        ":class_names",
        ":model_config",
        ":vocabulary_check",
        "//common:config",
        "//common:files",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/hub",
        "//worker/data/hub:model_folder",
        "//worker/data/tokenizer:spec_reader",
        "@conda//:absl",
    ],
)

cc_library(
    name = "bert_task",
    srcs = ["bert_task.cc"],
    hdrs = ["bert_task.h"],
    deps = [
        ":bert_head",
        ":bert_source",
        ":initial_weights",
        ":interface",
        ":model_config",
        ":weight_files",
        "//common:config",
        "//common:status_macros",
        "//common:text",
        "//models:bert",
        "//worker/data/files:input_error",
        "//worker/data/tokenizer:spec_writer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "class_names",
    srcs = ["class_names.cc"],
    hdrs = ["class_names.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker/task:__subpackages__",
    ],
    deps = [
        "//worker/data:classes",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "//worker/data/files:utf8",
        "//worker/data/labels:spelling",
        "@conda//:absl",
    ],
)

cc_library(
    name = "initial_weights",
    srcs = ["initial_weights.cc"],
    hdrs = ["initial_weights.h"],
    deps = [
        ":interface",
        ":pretrained_weights",
        ":weight_files",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/hub:model_folder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "model_config",
    srcs = ["model_config.cc"],
    hdrs = ["model_config.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker/task:__subpackages__",
    ],
    deps = [
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "@conda//:absl",
    ],
)

cc_library(
    name = "pretrained_weights",
    srcs = ["pretrained_weights.cc"],
    hdrs = ["pretrained_weights.h"],
    deps = [
        ":class_names",
        "//common:parameters",
        "//common/safetensors:reader",
        "//worker/data/files:input_error",
        "@conda//:absl",
    ],
)

# The header alone, for the loaders that :task dispatches to.
cc_library(
    name = "interface",
    hdrs = ["task.h"],
    deps = [
        "//common:config",
        "//models:model",
        "//worker/data:dataset",
        "//worker/data:scorer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "task",
    srcs = ["task.cc"],
    hdrs = ["task.h"],
    visibility = ["//:worker_and_up"],
    deps = [
        ":bert_task",
        ":interface",
        "//common:config",
        "//common:name_pattern",
        "//common:status_macros",
        "//common/config_file",
        "//models:model",
        "//worker/data:dataset",
        "//worker/data:scorer",
        "//worker/data/files:input_error",
        "//worker/data/images:fashion_mnist",
        "//worker/task/answering:answering_task",
        "//worker/task/holdout:holdout_check",
        "//worker/task/holdout:model_history",
        "//worker/task/image:image_task",
        "//worker/task/pretraining:pretraining_task",
        "//worker/task/tagging:tagging_task",
        "//worker/task/text:text_task",
        "@conda//:absl",
    ],
)

cc_library(
    name = "vocabulary_check",
    srcs = ["vocabulary_check.cc"],
    hdrs = ["vocabulary_check.h"],
    deps = [
        "//common:text",
        "//worker/data/files:input_error",
        "//worker/data/tokenizer:spec",
        "@conda//:absl",
    ],
)

cc_library(
    name = "weight_files",
    srcs = ["weight_files.cc"],
    hdrs = ["weight_files.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker/task:__subpackages__",
    ],
    deps = [
        "//common:status_macros",
        "//common/safetensors:reader",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "//worker/data/hub:hub_cache",
        "//worker/data/hub:model_folder",
        "@conda//:absl",
    ],
)

cc_test(
    name = "pretrained_test",
    size = "small",
    srcs = ["pretrained_test.cc"],
    deps = [
        ":task",
        "//worker/data/files:json_file",
        "//worker/data/testing:fixtures",
        "//worker/task/testing:tiny_bert",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "task_test",
    size = "small",
    srcs = ["task_test.cc"],
    deps = [
        ":task",
        "//common:files",
        "//common/safetensors:writer",
        "//worker/data/testing:fixtures",
        "//worker/data/testing:mock_http_server",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
