cc_library(
    name = "engine",
    srcs = ["engine.cc"],
    hdrs = ["engine.h"],
    visibility = ["//:worker_and_up"],
    deps = [
        ":micro_batches",
        ":workspace",
        "//common:fixed_point",
        "//common:status_macros",
        "//common:tally",
        "//common:text",
        "//common/trace",
        "//models:device",
        "//models:model",
        "//models:outputs",
        "//worker/data:dataset",
        "@conda//:absl",
    ],
)

cc_library(
    name = "micro_batches",
    srcs = ["micro_batches.cc"],
    hdrs = ["micro_batches.h"],
    visibility = ["//worker:__pkg__"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "test_support",
    testonly = True,
    srcs = ["test_support.cc"],
    hdrs = ["test_support.h"],
    visibility = ["//tests/cuda_emulator:__pkg__"],
    deps = [
        ":engine",
        "//common:tally",
        "//models:bert",
        "//models:convnet",
        "//models:device",
        "//models:model",
        "//worker/cpu:cpu_device",
        "//worker/cpu:fixed_point_sum",
        "//worker/data:dataset",
        "@conda//:absl",
    ],
)

cc_test(
    name = "engine_test",
    size = "small",
    srcs = [
        "deterministic_test.cc",
        "engine_test.cc",
        "exchange_test.cc",
        "frozen_test.cc",
        "gradient_test.cc",
        "heads_test.cc",
        "micro_batches_test.cc",
    ],
    # The tests may use more threads than there are cores.
    env = {"OMP_WAIT_POLICY": "passive"},
    deps = [
        ":engine",
        ":micro_batches",
        ":test_support",
        ":unused_rows",
        "//common:fixed_point",
        "//worker/cpu:cpu_device",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "unused_rows",
    srcs = ["unused_rows.cc"],
    hdrs = ["unused_rows.h"],
    visibility = ["//worker:__pkg__"],
    deps = [
        "//models:batch",
        "//models:device",
        "//models:model",
        "//worker/data:dataset",
        "@conda//:absl",
    ],
)

cc_library(
    name = "workspace",
    srcs = ["workspace.cc"],
    hdrs = ["workspace.h"],
    deps = [
        "//common:status_macros",
        "//models:device",
        "@conda//:absl",
    ],
)
