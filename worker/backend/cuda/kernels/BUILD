load("//tools/build:cuda.bzl", "cuda_library", "emulated_cuda_library")
load("//tools/build:pytest.bzl", "pytest_test")

package(default_visibility = [
    "//tests/cuda_emulator:__pkg__",
    "//worker/backend/cuda:__pkg__",
])

KERNELS = glob(["*.cu"])

# Declarations only. A binary takes the definitions from :compiled or :emulated.
cc_library(
    name = "kernels",
    hdrs = glob(["*.h"]),
    deps = [
        "//common/optimizer:update_plan",
        "//models",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "device_headers",
    hdrs = glob(["*.cuh"]),
    deps = [
        ":kernels",
        "//common/tensors",
    ],
)

cuda_library(
    name = "compiled",
    srcs = KERNELS,
    deps = [":device_headers"],
)

emulated_cuda_library(
    name = "emulated",
    srcs = KERNELS,
    deps = [":device_headers"],
)

pytest_test(
    name = "compiled_test",
    size = "small",
    src = "test_compiled.py",
    data = [":compiled_notes"],
    tags = ["processes"],
)
