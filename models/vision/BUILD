cc_library(
    name = "backbone",
    srcs = ["backbone.cc"],
    hdrs = ["backbone.h"],
    deps = [
        "//common:parameters",
        "//models:device",
        "//models:layers",
    ],
)

cc_library(
    name = "backbone_pass",
    srcs = ["backbone_pass.cc"],
    hdrs = [
        "backbone_pass.h",
        "map_heap.h",
    ],
    deps = [
        ":backbone",
        "//models:model",
    ],
)

cc_library(
    name = "blocks",
    srcs = ["blocks.cc"],
    hdrs = ["blocks.h"],
    deps = [
        ":backbone",
        "@conda//:absl",
    ],
)

cc_library(
    name = "image_classifier",
    srcs = ["image_classifier.cc"],
    hdrs = ["image_classifier.h"],
    visibility = ["//:models_and_up"],
    deps = [
        ":backbone",
        ":backbone_pass",
        ":blocks",
        "//models:arena",
        "//models:initialization",
        "//models:layers",
        "//models:model",
    ],
)
