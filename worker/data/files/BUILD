package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "file_list",
    srcs = ["file_list.cc"],
    hdrs = ["file_list.h"],
    deps = [
        ":input_error",
        "//common:files",
        "@conda//:absl",
    ],
)

cc_library(
    name = "input_error",
    hdrs = ["input_error.h"],
    deps = [
        "//common:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "json_file",
    srcs = ["json_file.cc"],
    hdrs = ["json_file.h"],
    deps = [
        ":input_error",
        ":text_file",
        "//common:json_depth",
        "//common:status_macros",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "json_string",
    srcs = ["json_string.cc"],
    hdrs = ["json_string.h"],
    deps = [
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "text_file",
    srcs = ["text_file.cc"],
    hdrs = ["text_file.h"],
    deps = [
        ":unpack",
        "//common:config",
        "//common:status_macros",
        "//common/encoding:text_decoder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "text_stream",
    srcs = ["text_stream.cc"],
    hdrs = ["text_stream.h"],
    deps = [
        ":unpack",
        ":utf8",
        "//common:status_macros",
        "//common/encoding:text_decoder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "unpack",
    srcs = ["unpack.cc"],
    hdrs = ["unpack.h"],
    deps = [
        ":input_error",
        ":zip",
        "//common:descriptor",
        "//common:status_macros",
        "@conda//:absl",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "utf8",
    hdrs = ["utf8.h"],
    deps = ["@conda//:utf8proc"],
)

cc_library(
    name = "zip",
    srcs = ["zip.cc"],
    hdrs = ["zip.h"],
    deps = [
        ":file_list",
        ":input_error",
        "//common:status_macros",
        "@conda//:absl",
        "@conda//:zip",
    ],
)

cc_test(
    name = "files_test",
    size = "small",
    srcs = ["files_test.cc"],
    deps = [
        ":file_list",
        ":json_file",
        ":text_file",
        ":text_stream",
        ":unpack",
        "//worker/data/testing:fixtures",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "json_objects",
    srcs = ["json_objects.cc"],
    hdrs = ["json_objects.h"],
    deps = [
        ":input_error",
        ":json_file",
        "//common:json_depth",
        "//common:status_macros",
        "@conda//:absl",
    ],
)
