load("//tools/build:folder.bzl", "folder_library")

package(default_visibility = ["//:tools_and_up"])

exports_files(["fashion-mnist"])

folder_library(
    deps = [
        "//common/base",
        "//common/config",
        "//worker/io/files",
        "//worker/io/hub",
    ],
)
