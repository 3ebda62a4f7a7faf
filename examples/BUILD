filegroup(
    name = "examples",
    srcs = glob([
        "*.py",
        "*.yaml",
    ]),
    visibility = ["//tests/parity:__pkg__"],
)
