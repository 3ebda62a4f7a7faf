package(default_visibility = ["//:models_and_up"])

cc_library(
    name = "batch",
    hdrs = ["batch.h"],
    deps = [
        ":pixel_scale",
        "@conda//:absl",
    ],
)

cc_library(
    name = "outputs",
    hdrs = ["outputs.h"],
)

cc_library(
    name = "device",
    srcs = ["device.cc"],
    hdrs = [
        "batch_norm_math.h",
        "device.h",
        "device_group.h",
        "dropout.h",
        "fixed_point_sum.h",
        "flat_range.h",
        "flow.h",
        "image_shapes.h",
        "values.h",
    ],
    deps = [
        ":pixel_scale",
        "//common:philox",
        "@conda//:absl",
    ],
)

cc_library(
    name = "model",
    hdrs = ["model.h"],
    deps = [
        ":batch",
        ":device",
        ":outputs",
        "//common:parameters",
        "@conda//:absl",
    ],
)

cc_library(
    name = "arena",
    hdrs = ["arena.h"],
    visibility = ["//models:__subpackages__"],
    deps = [":device"],
)

cc_library(
    name = "initialization",
    srcs = ["initialization.cc"],
    hdrs = ["initialization.h"],
    visibility = ["//models:__subpackages__"],
    deps = [
        "//common:parameters",
        "//common:philox",
        "@conda//:absl",
    ],
)

cc_library(
    name = "layers",
    srcs = ["layers.cc"],
    hdrs = ["layers.h"],
    visibility = ["//models:__subpackages__"],
    deps = [
        ":device",
        ":model",
        "//common:parameters",
        "//common:philox",
        "@conda//:absl",
    ],
)

cc_library(
    name = "packed_text",
    srcs = ["packed_text.cc"],
    hdrs = ["packed_text.h"],
    visibility = ["//models:__subpackages__"],
    deps = [
        ":arena",
        ":batch",
        ":device",
        ":layers",
        ":model",
        "@conda//:absl",
    ],
)

cc_library(
    name = "bert_config",
    hdrs = ["bert_config.h"],
    deps = [":device"],
)

cc_library(
    name = "bert_encoder",
    srcs = [
        "bert_encoder.cc",
        "bert_layer.cc",
    ],
    hdrs = [
        "bert_encoder.h",
        "bert_layer.h",
    ],
    visibility = ["//models:__subpackages__"],
    deps = [
        ":arena",
        ":batch",
        ":bert_config",
        ":initialization",
        ":layers",
        ":model",
        ":packed_text",
        "//common:parameters",
        "@conda//:absl",
    ],
)

cc_library(
    name = "bert",
    srcs = ["bert.cc"],
    hdrs = ["bert.h"],
    deps = [
        ":arena",
        ":bert_config",
        ":bert_encoder",
        ":model",
        "//models/heads:masked_lm_head",
        "//models/heads:pooled_head",
        "//models/heads:span_head",
        "//models/heads:token_head",
        "@conda//:absl",
    ],
)

cc_library(
    name = "convnet",
    srcs = ["convnet.cc"],
    hdrs = ["convnet.h"],
    deps = [
        ":arena",
        ":initialization",
        ":layers",
        ":model",
        "@conda//:absl",
    ],
)

cc_test(
    name = "models_test",
    size = "small",
    srcs = ["models_test.cc"],
    deps = [
        ":bert",
        ":convnet",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "test_cases",
    testonly = True,
    srcs = ["test_cases.cc"],
    hdrs = ["test_cases.h"],
    deps = [
        ":batch",
        ":bert",
        ":convnet",
        ":model",
        "//models/vision:image_classifier",
    ],
)

cc_test(
    name = "flops_test",
    size = "small",
    srcs = ["flops_test.cc"],
    deps = [
        ":device",
        ":test_cases",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "pixel_scale",
    hdrs = ["pixel_scale.h"],
)
