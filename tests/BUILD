exports_files(["harness.py"])

filegroup(
    name = "scripts",
    srcs = glob(["scripts/*.py"]),
    visibility = ["//tests/parity:__pkg__"],
)
