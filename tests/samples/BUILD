# For tests/parity.
cc_binary(
    name = "samples",
    testonly = True,
    srcs = ["samples.cc"],
    deps = [
        "//common:status_macros",
        "//common:step_plan",
        "//common/config_file",
        "//worker/data/files:json_file",
        "//worker/task",
        "@conda//:absl",
    ],
)
