package(default_visibility = ["//worker:__subpackages__"])

cc_library(
    name = "conll",
    srcs = ["conll.cc"],
    hdrs = ["conll.h"],
    deps = [
        ":conll_layout",
        ":conll_lines",
        ":sentences",
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:utf8",
        "//worker/data/records:json_records",
        "@conda//:absl",
    ],
)

cc_library(
    name = "encoded_sentences",
    srcs = ["encoded_sentences.cc"],
    hdrs = ["encoded_sentences.h"],
    deps = [
        ":sentences",
        "//worker/data:classes",
        "//worker/data/files:input_error",
        "//worker/data/tokenizer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "entities",
    srcs = ["entities.cc"],
    hdrs = ["entities.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker:__subpackages__",
    ],
    deps = [
        "//worker/data/files:utf8",
        "@conda//:absl",
    ],
)

cc_library(
    name = "sentence_reader",
    srcs = ["sentence_reader.cc"],
    hdrs = ["sentence_reader.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker:__subpackages__",
    ],
    deps = [
        ":conll",
        ":sentences",
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:utf8",
        "//worker/data/records:data_files",
        "//worker/data/records:json_records",
        "//worker/data/table:layout",
        "@conda//:absl",
    ],
)

cc_library(
    name = "sentences",
    hdrs = ["sentences.h"],
    deps = [
        "//worker/data:classes",
    ],
)

cc_library(
    name = "tagging_dataset",
    srcs = ["tagging_dataset.cc"],
    hdrs = ["tagging_dataset.h"],
    deps = [
        ":encoded_sentences",
        "//worker/data:dataset",
        "//worker/data:fingerprint",
    ],
)

cc_library(
    name = "tagging_scorer",
    srcs = ["tagging_scorer.cc"],
    hdrs = ["tagging_scorer.h"],
    deps = [
        ":encoded_sentences",
        ":entities",
        "//worker/data:fingerprint",
        "//worker/data:scorer",
        "//worker/data/records:json_records",
        "@conda//:absl",
    ],
)

cc_test(
    name = "sentence_reader_test",
    size = "small",
    srcs = ["sentence_reader_test.cc"],
    env_inherit = ["SHOAL_DATA"],
    deps = [
        ":conll_lines",
        ":sentence_reader",
        "//worker/data/testing:fixtures",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "tagging_test",
    size = "small",
    srcs = ["tagging_test.cc"],
    deps = [
        ":tagging_dataset",
        ":tagging_scorer",
        "//worker/data/testing:fixtures",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "conll_layout",
    srcs = ["conll_layout.cc"],
    hdrs = ["conll_layout.h"],
    deps = [
        ":conll_lines",
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/table:layout",
        "@conda//:absl",
    ],
)

cc_library(
    name = "conll_lines",
    srcs = ["conll_lines.cc"],
    hdrs = ["conll_lines.h"],
    deps = [
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:utf8",
        "@conda//:absl",
    ],
)
