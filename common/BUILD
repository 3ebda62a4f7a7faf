package(default_visibility = ["//visibility:public"])

cc_library(
    name = "config",
    hdrs = ["config.h"],
    deps = [":precision"],
)

cc_library(
    name = "descriptor",
    srcs = ["descriptor.cc"],
    hdrs = ["descriptor.h"],
    implementation_deps = [":system_failure"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "system_failure",
    hdrs = ["system_failure.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "folders",
    srcs = ["folders.cc"],
    hdrs = ["folders.h"],
    deps = [
        ":descriptor",
        ":files",
        ":status_macros",
        ":system_failure",
        "@conda//:absl",
    ],
)

cc_library(
    name = "files",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    implementation_deps = [":system_failure"],
    deps = [
        ":descriptor",
        ":status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "parameters",
    hdrs = ["parameters.h"],
)

cc_library(
    name = "philox",
    hdrs = ["philox.h"],
)

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = [
        "@conda//:absl",
        "@conda//:utf8proc",
    ],
)

cc_library(
    name = "tally",
    hdrs = ["tally.h"],
)

cc_library(
    name = "scores",
    hdrs = ["scores.h"],
)

cc_library(
    name = "final_rate",
    hdrs = ["final_rate.h"],
    deps = [":config"],
)

cc_library(
    name = "metrics",
    srcs = ["metrics.cc"],
    hdrs = ["metrics.h"],
    deps = [
        ":config",
        ":scores",
        "@conda//:absl",
    ],
)

cc_library(
    name = "permutation",
    hdrs = ["permutation.h"],
    deps = [":philox"],
)

cc_library(
    name = "name_pattern",
    srcs = ["name_pattern.cc"],
    hdrs = ["name_pattern.h"],
    deps = [
        ":parameters",
        ":text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "chunk_layout",
    srcs = ["chunk_layout.cc"],
    hdrs = ["chunk_layout.h"],
    deps = [":parameters"],
)

cc_library(
    name = "step_plan",
    srcs = ["step_plan.cc"],
    hdrs = ["step_plan.h"],
    deps = [
        ":config",
        ":permutation",
        ":philox",
        ":text",
        "@conda//:absl",
    ],
)

[cc_test(
    name = library + "_test",
    size = "small",
    srcs = [library + "_test.cc"],
    deps = [
        library,
        "@conda//:gtest_main",
    ],
) for library in [
    "chunk_layout",
    "files",
    "metrics",
    "permutation",
    "step_plan",
    "text",
]]

cc_library(
    name = "fixed_point",
    hdrs = ["fixed_point.h"],
)

cc_library(
    name = "bf16",
    srcs = ["bf16.cc"],
    hdrs = ["bf16.h"],
    # Highway includes the file again for each instruction set.
    textual_hdrs = ["bf16.cc"],
    deps = [
        "@conda//:absl",
        "@conda//:hwy",
    ],
)

cc_library(
    name = "shared_segment",
    srcs = ["shared_segment.cc"],
    hdrs = ["shared_segment.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "precision",
    hdrs = ["precision.h"],
)

cc_library(
    name = "json_depth",
    srcs = ["json_depth.cc"],
    hdrs = ["json_depth.h"],
    deps = ["@conda//:json"],
)

cc_library(
    name = "installation",
    hdrs = ["installation.h"],
)
