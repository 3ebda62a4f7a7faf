package(default_visibility = ["//worker:__subpackages__"])

cc_library(
    name = "answer_metrics",
    srcs = ["answer_metrics.cc"],
    hdrs = ["answer_metrics.h"],
    deps = [
        "//worker/data/files:utf8",
        "@conda//:absl",
        "@conda//:icu",
        "@conda//:utf8proc",
    ],
)

cc_library(
    name = "answering_dataset",
    srcs = ["answering_dataset.cc"],
    hdrs = ["answering_dataset.h"],
    deps = [
        ":encoded_questions",
        "//worker/data:dataset",
        "//worker/data:fingerprint",
    ],
)

cc_library(
    name = "answering_scorer",
    srcs = ["answering_scorer.cc"],
    hdrs = ["answering_scorer.h"],
    deps = [
        ":answer_metrics",
        ":encoded_questions",
        "//worker/data:fingerprint",
        "//worker/data:scorer",
        "//worker/data/files:utf8",
        "//worker/data/records:json_records",
        "@conda//:absl",
    ],
)

cc_library(
    name = "encoded_questions",
    srcs = ["encoded_questions.cc"],
    hdrs = ["encoded_questions.h"],
    deps = [
        ":questions",
        ":windows",
        "//common:config",
        "//worker/data/files:input_error",
        "//worker/data/tokenizer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "question_reader",
    srcs = ["question_reader.cc"],
    hdrs = ["question_reader.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker:__subpackages__",
    ],
    deps = [
        ":questions",
        ":stated_answers",
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/records:data_files",
        "//worker/data/records:json_records",
        "@conda//:absl",
    ],
)

cc_library(
    name = "question_split",
    srcs = ["question_split.cc"],
    hdrs = ["question_split.h"],
    deps = [
        ":questions",
        "//common:config",
        "//common:status_macros",
        "//worker/data:holdout",
        "@conda//:absl",
    ],
)

cc_library(
    name = "questions",
    hdrs = ["questions.h"],
    deps = [
        "//worker/data/tokenizer",
    ],
)

cc_library(
    name = "stated_answers",
    srcs = ["stated_answers.cc"],
    hdrs = ["stated_answers.h"],
    deps = [
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "//worker/data/files:utf8",
        "//worker/data/tokenizer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "windows",
    hdrs = ["windows.h"],
    deps = [
        "//common:config",
    ],
)

cc_test(
    name = "answering_test",
    size = "small",
    srcs = ["answering_test.cc"],
    deps = [
        ":answer_metrics",
        ":answering_dataset",
        ":answering_scorer",
        "//worker/data/files:json_file",
        "//worker/data/testing:fixtures",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "question_reader_test",
    size = "small",
    srcs = ["question_reader_test.cc"],
    env_inherit = ["SHOAL_DATA"],
    deps = [
        ":question_reader",
        ":question_split",
        "//worker/data/testing:fixtures",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
