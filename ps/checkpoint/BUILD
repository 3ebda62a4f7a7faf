package(default_visibility = ["//:ps_and_up"])

cc_library(
    name = "index",
    srcs = ["index.cc"],
    hdrs = ["index.h"],
    deps = [
        "//common:config",
        "//common:files",
        "//common/config_file",
        "//common/protocol:limits",
        "//common/protocol:messages",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "checksums",
    srcs = ["checksums.cc"],
    hdrs = ["checksums.h"],
    deps = [
        "//common:descriptor",
        "//common:files",
        "//common:folders",
        "//common:status_macros",
        "@conda//:absl",
        "@conda//:xxhash",
    ],
)

cc_library(
    name = "checkpoint",
    srcs = ["checkpoint.cc"],
    hdrs = ["checkpoint.h"],
    deps = [
        ":checksums",
        ":index",
        "//common:chunk_layout",
        "//common:descriptor",
        "//common:folders",
        "//common:status_macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "checkpoint_writer",
    srcs = ["checkpoint_writer.cc"],
    hdrs = ["checkpoint_writer.h"],
    deps = [
        ":checkpoint",
        ":index",
        "//common:files",
        "//common:folders",
        "//common:status_macros",
        "//common/protocol:messages",
        "//common/safetensors:writer",
        "@conda//:absl",
    ],
)

cc_library(
    name = "disk_archive",
    srcs = ["disk_archive.cc"],
    hdrs = ["disk_archive.h"],
    deps = [
        ":checkpoint",
        ":checkpoint_writer",
        "//common:descriptor",
        "//common:files",
        "//common:folders",
        "//common:status_macros",
        "//ps/coordinator:archive",
        "@conda//:absl",
    ],
)

[cc_test(
    name = library + "_test",
    size = "small",
    srcs = [library + "_test.cc"],
    deps = [
        library,
        "@conda//:gtest_main",
    ],
) for library in [
    "disk_archive",
]]
