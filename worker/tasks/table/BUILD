load("//tools/build:folder.bzl", "folder_library", "folder_test")

package(default_visibility = ["//:worker_and_up"])

folder_library(
    exclude = ["registration.cc"],
    deps = [
        "//worker/tasks/answering/spec",
        "//worker/tasks/image/spec",
        "//worker/tasks/pretraining/spec",
        "//worker/tasks/tagging/spec",
        "//worker/tasks/text/spec",
    ],
)

cc_library(
    name = "registration",
    srcs = ["registration.cc"],
    deps = [":table"],
    alwayslink = True,
)

# The folders that define the loaders which the table names.
cc_library(
    name = "loaders",
    deps = [
        "//worker/tasks/answering",
        "//worker/tasks/image",
        "//worker/tasks/pretraining",
        "//worker/tasks/tagging",
        "//worker/tasks/text",
    ],
)

folder_test(deps = [
    ":registration",
    "//common/config/file",
    "//common/config/file/testing",
    "//common/scoring",
])
