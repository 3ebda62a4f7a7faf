load("//tools/build:folder.bzl", "folder_library")

package(default_visibility = ["//:tools_and_up"])

folder_library(
    deps = [
        "//common/base",
        "//common/base/process",
        "//worker/backend",
        "//worker/backend/benchmark",
        "@conda//:json",
    ],
)
