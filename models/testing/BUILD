load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(
    default_testonly = True,
    default_visibility = ["//:models_and_up"],
)

folder_library(
    deps = [
        "//models",
        "//models/encoder",
        "//models/vision",
    ],
)

folder_test(
    deps = [
        "//models",
        "//models/encoder",
        "//models/vision",
    ],
)
