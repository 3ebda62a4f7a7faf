package(
    default_testonly = True,
    default_visibility = ["//:tools_and_up"],
)

cc_binary(
    name = "tokenize",
    srcs = ["tokenize.cc"],
    deps = [
        "//common/base",
        "//worker/io/files",
        "//worker/io/tokenizer",
        "@conda//:absl",
    ],
)
