package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "digest",
    srcs = ["digest.cc"],
    hdrs = ["digest.h"],
    deps = [
        "@conda//:absl",
        "@conda//:crypto",
    ],
)

cc_library(
    name = "download",
    srcs = ["download.cc"],
    hdrs = ["download.h"],
    deps = [
        ":download_progress",
        ":http",
        ":partial_file",
        ":retries",
        "//common:descriptor",
        "//common:files",
        "//common:status_macros",
        "//common:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "download_progress",
    srcs = ["download_progress.cc"],
    hdrs = ["download_progress.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "environment",
    srcs = ["environment.cc"],
    hdrs = ["environment.h"],
    deps = [
        ":http",
        "//common:files",
        "//common/process:home_folder",
        "@conda//:absl",
    ],
)

cc_library(
    name = "http",
    srcs = ["http.cc"],
    hdrs = ["http.h"],
    deps = [
        "//common:text",
        "@conda//:absl",
        "@conda//:curl",
    ],
)

cc_library(
    name = "hub",
    srcs = ["hub.cc"],
    hdrs = ["hub.h"],
    deps = [
        ":digest",
        ":download",
        ":environment",
        ":hub_cache",
        ":model_folder",
        ":retries",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "hub_cache",
    srcs = ["hub_cache.cc"],
    hdrs = ["hub_cache.h"],
    deps = [
        "//common:files",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "model_folder",
    hdrs = ["model_folder.h"],
    deps = [
        "//common:files",
        "//worker/data/files:input_error",
        "@conda//:absl",
    ],
)

cc_library(
    name = "partial_file",
    srcs = ["partial_file.cc"],
    hdrs = ["partial_file.h"],
    deps = [
        "//common:descriptor",
        "//common:files",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "retries",
    srcs = ["retries.cc"],
    hdrs = ["retries.h"],
    deps = [
        ":http",
        "@conda//:absl",
    ],
)

cc_test(
    name = "download_test",
    size = "small",
    srcs = ["download_test.cc"],
    deps = [
        ":download",
        ":download_progress",
        ":retries",
        "//common:files",
        "//worker/data/testing:fixtures",
        "//worker/data/testing:mock_http_server",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "hub_test",
    size = "small",
    srcs = ["hub_test.cc"],
    deps = [
        ":hub",
        "//worker/data/testing:fixtures",
        "//worker/data/testing:mock_http_server",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
