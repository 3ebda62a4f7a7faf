package(default_visibility = ["//worker:__subpackages__"])

cc_library(
    name = "fixtures",
    testonly = True,
    srcs = ["fixtures.cc"],
    hdrs = ["fixtures.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//worker:__subpackages__",
    ],
    deps = [
        "@conda//:absl",
        "@conda//:gtest_main",
        "@conda//:zip",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "mock_http_server",
    testonly = True,
    srcs = ["mock_http_server.cc"],
    hdrs = ["mock_http_server.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "pictures",
    testonly = True,
    srcs = ["pictures.cc"],
    hdrs = ["pictures.h"],
    visibility = ["//:worker_and_up"],
    deps = [
        "//worker/data/images:image",
        "@conda//:jpeg",
        "@conda//:png",
    ],
)
