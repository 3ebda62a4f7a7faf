load("//tools/build:folder.bzl", "folder_library")

package(
    default_testonly = True,
    default_visibility = ["//:worker_and_up"],
)

folder_library(
    deps = [
        "//common/scoring",
        "//models",
        "//models/encoder",
        "//models/vision",
        "//worker/backend/cpu",
        "//worker/engine",
    ],
)
