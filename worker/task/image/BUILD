package(default_visibility = [
    "//tests/fuzz:__pkg__",
    "//worker/task:__pkg__",
    "//worker/task/holdout:__pkg__",
])

cc_library(
    name = "image_set",
    srcs = ["image_set.cc"],
    hdrs = ["image_set.h"],
    deps = [
        "//common:config",
        "//common:files",
        "//common:status_macros",
        "//common:text",
        "//common/process",
        "//worker/data/files:input_error",
        "//worker/data/files:json_string",
        "//worker/data/hub:environment",
        "//worker/data/images:cifar",
        "//worker/data/images:fashion_mnist",
        "//worker/data/images:idx",
        "//worker/data/images:image",
        "//worker/data/images:image_store",
        "//worker/data/images:picture",
        "//worker/data/images:picture_check",
        "//worker/data/images:picture_list",
        "@conda//:absl",
    ],
)

cc_library(
    name = "timm_config",
    srcs = ["timm_config.cc"],
    hdrs = ["timm_config.h"],
    deps = [
        "//common:config",
        "//common:status_macros",
        "//common/config_file",
        "//models/vision:image_classifier",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "//worker/task:model_config",
        "@conda//:absl",
    ],
)

cc_library(
    name = "image_input",
    srcs = ["image_input.cc"],
    hdrs = ["image_input.h"],
    deps = [
        ":image_set",
        ":timm_config",
        "//common:config",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "//worker/data/files:json_file",
        "//worker/data/images:image_transform",
        "//worker/task:model_config",
        "@conda//:absl",
    ],
)

cc_library(
    name = "image_network",
    srcs = ["image_network.cc"],
    hdrs = ["image_network.h"],
    deps = [
        ":image_input",
        ":timm_config",
        "//common:config",
        "//common:status_macros",
        "//common/config_file",
        "//models:convnet",
        "//models/vision:image_classifier",
        "//worker/data:classes",
        "//worker/data/files:input_error",
        "//worker/data/hub",
        "//worker/data/hub:model_folder",
        "//worker/data/images:image_transform",
        "//worker/task:class_names",
        "//worker/task:initial_weights",
        "//worker/task:interface",
        "//worker/task:model_config",
        "//worker/task:weight_files",
        "@conda//:absl",
    ],
)

cc_library(
    name = "image_task",
    srcs = ["image_task.cc"],
    hdrs = ["image_task.h"],
    deps = [
        ":image_input",
        ":image_network",
        ":image_set",
        "//common:config",
        "//common:status_macros",
        "//models:convnet",
        "//worker/data:classes",
        "//worker/data/files:input_error",
        "//worker/data/images:image_dataset",
        "//worker/data/labels:row_scorer",
        "//worker/data/labels:row_split",
        "//worker/task:interface",
        "//worker/task:weight_files",
        "//worker/task/holdout:image_split",
        "@conda//:absl",
    ],
)

cc_test(
    name = "image_task_test",
    size = "small",
    srcs = ["image_task_test.cc"],
    deps = [
        ":image_task",
        "//worker/data/labels:row_split",
        "//worker/data/testing:fixtures",
        "//worker/task/testing:tiny_bert",
        "@conda//:gtest_main",
    ],
)
