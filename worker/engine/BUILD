load("//tools/build:folder.bzl", "folder_library", "folder_test")

folder_library(
    deps = [
        "//common/base",
        "//common/base/monitor",
        "//common/scoring",
        "//common/tensors",
        "//models",
    ],
)

folder_test(
    env = {"OMP_WAIT_POLICY": "passive"},
    deps = [
        "//common/tensors",
        "//worker/backend/cpu",
        "//worker/client",
        "//worker/engine/testing",
    ],
)
