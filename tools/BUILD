# The programs find each other and their files by this layout: bin/, lib/, share/ and python/.

load("//tools/packaging:layout.bzl", "copy_under", "python_package")

package(default_visibility = ["//:tools_and_up"])

filegroup(
    name = "programs",
    srcs = [
        ":arrow_plugin",
        ":binaries",
        ":share",
    ],
)

copy_under(
    name = "share",
    srcs = [
        "//configs",
        "//configs:bench",
        "//tools/cli/fetch:fashion-mnist",
    ],
    folder = "share/shoal",
)

python_package(
    name = "python",
    srcs = ["//worker/python:sources"],
    library = "//worker/python:libshoal_client.so",
)

cc_binary(
    name = "shoal-server",
    deps = [
        "//ps:main",
        "//worker/tasks/table:registration",
    ],
)

genrule(
    name = "binaries",
    srcs = [
        ":shoal-server",
        "//tools/cli:shoal",
        "//worker:shoal-worker",
    ],
    outs = [
        "bin/shoal",
        "bin/shoal-server",
        "bin/shoal-worker",
    ],
    cmd = "cp $(SRCS) $(RULEDIR)/bin",
)

genrule(
    name = "arrow_plugin",
    srcs = ["//worker/io/columnar/plugin:libshoal_arrow.so"],
    outs = ["lib/libshoal_arrow.so"],
    cmd = "cp $< $@",
)

genrule(
    name = "cuda_plugin",
    srcs = ["//worker/backend/cuda:libshoal_cuda.so"],
    outs = ["lib/libshoal_cuda.so"],
    cmd = "cp $< $@",
)
