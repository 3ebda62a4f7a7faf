filegroup(
    name = "configs",
    srcs = glob([
        "*.yaml",
        "study/*.yaml",
    ]),
    visibility = ["//tests:__subpackages__"],
)

filegroup(
    name = "bench",
    srcs = glob(["bench/*.yaml"]),
    visibility = ["//tests:__subpackages__"],
)
