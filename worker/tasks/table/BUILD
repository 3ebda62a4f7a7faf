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

folder_test(deps = [
    ":registration",
    "//common/config/file",
    "//common/scoring",
])
