package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "build_lock",
    srcs = ["build_lock.cc"],
    hdrs = ["build_lock.h"],
    deps = [
        "//common:descriptor",
        "//common:status_macros",
        "//common:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "build_progress",
    hdrs = ["build_progress.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "corpus_cache",
    srcs = ["corpus_cache.cc"],
    hdrs = ["corpus_cache.h"],
    deps = [
        ":build_lock",
        ":build_progress",
        ":cache_folder",
        ":corpus_tokenizer",
        ":token_file",
        "//common:files",
        "//common:status_macros",
        "//common/encoding:text_decoder",
        "//common/process",
        "//worker/data:fingerprint",
        "//worker/data/files:input_error",
        "//worker/data/files:text_stream",
        "//worker/data/tokenizer:spec",
        "//worker/data/tokenizer:spec_writer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "corpus_dataset",
    srcs = ["corpus_dataset.cc"],
    hdrs = ["corpus_dataset.h"],
    deps = [
        ":masker",
        ":packing",
        ":token_file",
        "//common:config",
        "//common:philox",
        "//common:status_macros",
        "//worker/data:dataset",
        "//worker/data:fingerprint",
        "//worker/data:holdout",
        "//worker/data/files:input_error",
        "//worker/data/tokenizer:spec",
        "@conda//:absl",
    ],
)

cc_library(
    name = "corpus_tokenizer",
    srcs = ["corpus_tokenizer.cc"],
    hdrs = ["corpus_tokenizer.h"],
    deps = [
        "//common:status_macros",
        "//worker/data/tokenizer",
        "//worker/data/tokenizer:spec",
        "@conda//:absl",
    ],
)

cc_library(
    name = "masker",
    srcs = ["masker.cc"],
    hdrs = ["masker.h"],
    deps = [
        "//common:philox",
        "//models:batch",
        "//worker/data/tokenizer:spec",
        "@conda//:absl",
    ],
)

cc_library(
    name = "packing",
    hdrs = ["packing.h"],
)

cc_library(
    name = "token_file",
    srcs = ["token_file.cc"],
    hdrs = ["token_file.h"],
    deps = [
        "//common:files",
        "//common:status_macros",
        "//common:text",
        "//worker/data:fingerprint",
        "//worker/data/tokenizer:spec",
        "@conda//:absl",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        "//worker/data/tokenizer:spec",
        "@conda//:absl",
    ],
)

cc_test(
    name = "corpus_cache_test",
    size = "small",
    srcs = ["corpus_cache_test.cc"],
    deps = [
        ":build_lock",
        ":corpus_cache",
        ":corpus_tokenizer",
        ":testing",
        "//worker/data/testing:fixtures",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "corpus_dataset_test",
    size = "small",
    srcs = ["corpus_dataset_test.cc"],
    deps = [
        ":corpus_dataset",
        ":testing",
        "//worker/data/testing:fixtures",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "cache_folder",
    srcs = ["cache_folder.cc"],
    hdrs = ["cache_folder.h"],
    deps = [
        "//common:files",
        "@conda//:absl",
    ],
)
