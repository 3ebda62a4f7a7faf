filegroup(
    name = "configs",
    srcs = glob([
        "*.yaml",
        "study/*.yaml",
    ]),
    visibility = ["//:tools_and_up"],
)

filegroup(
    name = "bench",
    srcs = glob(["bench/*.yaml"]),
    visibility = ["//:tools_and_up"],
)
