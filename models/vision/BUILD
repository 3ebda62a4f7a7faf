load("//tools/build:folder.bzl", "folder_library")

package(default_visibility = ["//:models_and_up"])

folder_library(
    deps = [
        "//common/tensors",
        "//models",
    ],
)
