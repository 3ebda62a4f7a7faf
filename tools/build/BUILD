load(":precompiled_header.bzl", "UNOPTIMISED", "precompiled_header")

package(default_visibility = ["//visibility:public"])

exports_files([
    "absl_compat.cc",
    "run_pytest.sh",
])

# @conda//:absl compiles this into every binary; the target is here so that it is linted.
cc_library(
    name = "absl_compat",
    srcs = ["absl_compat.cc"],
    deps = ["@conda//:absl"],
)

config_setting(
    name = "no_precompiled_headers",
    define_values = {"precompiled_headers": "off"},
)

# What most files include. A header that few use would slow the others down.
COMMON_HEADERS = [
    "algorithm",
    "array",
    "cmath",
    "filesystem",
    "functional",
    "map",
    "memory",
    "optional",
    "set",
    "absl/log/check.h",
    "absl/status/statusor.h",
    "absl/strings/str_cat.h",
    "absl/strings/str_format.h",
    "absl/strings/str_join.h",
    "absl/strings/str_split.h",
    "absl/time/time.h",
]

precompiled_header(
    name = "source_headers",
    headers = COMMON_HEADERS,
    library = "@conda//:absl",
)

precompiled_header(
    name = "test_headers",
    copts = UNOPTIMISED,
    headers = COMMON_HEADERS + ["gmock/gmock.h"],
    library = "@conda//:gtest_main",
)
