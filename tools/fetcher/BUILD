filegroup(
    name = "sources",
    srcs = glob(["*.py"]),
    visibility = ["//:tools_and_up"],
)
