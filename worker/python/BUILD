package(default_visibility = ["//:tools_and_up"])

cc_library(
    name = "external_worker",
    srcs = [
        "external_worker.cc",
        "initial_weights.cc",
    ],
    hdrs = [
        "external_worker.h",
        "initial_weights.h",
    ],
    deps = [
        "//common:descriptor",
        "//common:name_pattern",
        "//common:parameters",
        "//common:philox",
        "//common:status_macros",
        "//common:step_plan",
        "//common:text",
        "//common/config_file",
        "//common/process",
        "//common/protocol:limits",
        "//common/trace",
        "//common/transport:network",
        "//worker/client",
        "@conda//:absl",
    ],
)

cc_binary(
    name = "libshoal_client.so",
    srcs = ["binding.cc"],
    additional_linker_inputs = ["binding.lds"],
    linkopts = [
        "-Wl,--version-script=$(location binding.lds)",
        "-Wl,--no-undefined",
    ],
    linkshared = True,
    deps = [
        ":external_worker",
        "//common:fixed_point",
        "//common:status_macros",
        "//common/monitor:metrics_server",
        "@conda//:absl",
        "@conda//:json",
    ],
)

filegroup(
    name = "sources",
    srcs = glob(["shoal/*.py"]) + ["shoal/py.typed"],
)
