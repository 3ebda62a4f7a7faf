load("//tools/build:pytest.bzl", "pytest_test")

filegroup(
    name = "stored",
    srcs = glob(["stored/**"]),
    visibility = ["//tests/parity:__pkg__"],
)

[pytest_test(
    name = subject + "_test",
    size = "large",
    src = "test_%s.py" % subject,
    data = [
        "conftest.py",
        ":stored",
        "//configs:bench",
        "//tests:harness.py",
        "//tools:programs",
    ],
    tags = ["processes"],
) for subject in [
    file.removeprefix("test_").removesuffix(".py")
    for file in glob(
        ["test_*.py"],
        exclude = ["test_gpu*.py"],
    )
]]

# Apart from the rest, which need no CUDA toolkit.
[pytest_test(
    name = subject + "_test",
    size = "large",
    src = "test_%s.py" % subject,
    data = [
        "conftest.py",
        "//tests:harness.py",
        "//tests/cuda_emulator:libshoal_cuda_emulated.so",
        "//tools:programs",
    ],
    tags = ["processes"],
) for subject in [
    "gpu_hosting",
    "gpu_shards",
    "gpus",
]]
