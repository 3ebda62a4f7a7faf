package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "characters",
    srcs = ["characters.cc"],
    hdrs = ["characters.h"],
    deps = [
        "@conda//:absl",
        "@conda//:utf8proc",
    ],
)

cc_library(
    name = "normalizer",
    srcs = ["normalizer.cc"],
    hdrs = ["normalizer.h"],
    deps = [
        ":characters",
        "//worker/data/files:utf8",
        "@conda//:absl",
    ],
)

cc_library(
    name = "post_processor",
    srcs = ["post_processor.cc"],
    hdrs = ["post_processor.h"],
    deps = [
        ":spec",
        "//worker/data/files:json_file",
    ],
)

cc_library(
    name = "spec",
    hdrs = ["spec.h"],
    deps = [":normalizer"],
)

cc_library(
    name = "spec_reader",
    srcs = ["spec_reader.cc"],
    hdrs = ["spec_reader.h"],
    deps = [
        ":post_processor",
        ":spec",
        ":tokenizer",
        ":tokenizer_class",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "//worker/data/files:text_file",
        "//worker/data/hub:model_folder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "spec_writer",
    srcs = ["spec_writer.cc"],
    hdrs = ["spec_writer.h"],
    deps = [
        ":post_processor",
        ":spec",
        ":tokenizer",
        "//worker/data/files:json_file",
        "@conda//:absl",
    ],
)

cc_library(
    name = "tokenizer",
    srcs = ["tokenizer.cc"],
    hdrs = ["tokenizer.h"],
    deps = [
        ":characters",
        ":spec",
        "//worker/data/files:utf8",
        "@conda//:absl",
    ],
)

cc_library(
    name = "tokenizer_class",
    srcs = ["tokenizer_class.cc"],
    hdrs = ["tokenizer_class.h"],
    deps = [
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "@conda//:absl",
    ],
)

cc_test(
    name = "tokenizer_test",
    size = "small",
    srcs = ["tokenizer_test.cc"],
    deps = [
        ":spec_reader",
        ":spec_writer",
        ":tokenizer",
        "//worker/data/files:json_file",
        "//worker/data/testing:fixtures",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
