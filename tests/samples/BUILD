package(
    default_testonly = True,
    default_visibility = ["//:tools_and_up"],
)

cc_binary(
    name = "samples",
    srcs = ["samples.cc"],
    deps = [
        "//common/base",
        "//common/config/file",
        "//common/protocol",
        "//worker/io/files",
        "//worker/tasks",
    ],
)
