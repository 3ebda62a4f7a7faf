load("//tools/build:capnp.bzl", "capnp_library")
load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//visibility:public"])

capnp_library(
    name = "schema",
    src = "wire.capnp",
    visibility = ["//tests/fuzz:__pkg__"],
)

folder_library(
    deps = [
        ":schema",
        "//common/base",
        "//common/protocol",
        "//common/scoring",
        "//common/tensors",
        "@conda//:capnp",
    ],
)

folder_test()
