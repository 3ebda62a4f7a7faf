package(default_visibility = ["//:worker_and_up"])

cc_library(
    name = "fashion_mnist",
    srcs = ["fashion_mnist.cc"],
    hdrs = ["fashion_mnist.h"],
    deps = [
        ":idx",
        "//common:files",
        "//common:installation",
        "//common:status_macros",
        "//common/process:child",
        "//worker/data/files:input_error",
        "//worker/data/files:unpack",
        "//worker/data/hub:digest",
        "//worker/data/hub:download",
        "//worker/data/hub:environment",
        "//worker/data/hub:http",
        "@conda//:absl",
    ],
)

cc_library(
    name = "idx",
    srcs = ["idx.cc"],
    hdrs = ["idx.h"],
    deps = [
        ":image",
        "//common:files",
        "//common:status_macros",
        "//worker/data/files:file_list",
        "//worker/data/files:input_error",
        "//worker/data/files:unpack",
        "@conda//:absl",
    ],
)

cc_library(
    name = "image_dataset",
    srcs = ["image_dataset.cc"],
    hdrs = ["image_dataset.h"],
    deps = [
        ":image_queue",
        ":image_store",
        ":image_transform",
        "//common:status_macros",
        "//worker/data:dataset",
        "//worker/data:fingerprint",
    ],
)

cc_test(
    name = "images_test",
    size = "small",
    srcs = ["images_test.cc"],
    deps = [
        ":fashion_mnist",
        ":idx",
        ":image_dataset",
        "//common:files",
        "//worker/data/hub:digest",
        "//worker/data/testing:fixtures",
        "//worker/data/testing:mock_http_server",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "image",
    hdrs = ["image.h"],
)

cc_library(
    name = "exif",
    srcs = ["exif.cc"],
    hdrs = ["exif.h"],
    deps = [":image"],
)

cc_library(
    name = "picture",
    srcs = [
        "decoders.h",
        "jpeg.cc",
        "picture.cc",
        "png.cc",
    ],
    hdrs = ["picture.h"],
    deps = [
        ":exif",
        ":image",
        "//common:status_macros",
        "//worker/data/files:input_error",
        "@conda//:absl",
        "@conda//:jpeg",
        "@conda//:png",
    ],
)

cc_library(
    name = "picture_list",
    srcs = ["picture_list.cc"],
    hdrs = ["picture_list.h"],
    deps = [
        ":image",
        ":picture",
        "//common:files",
        "//common:status_macros",
        "//worker/data/files:file_list",
        "//worker/data/files:input_error",
        "@conda//:absl",
    ],
)

cc_library(
    name = "picture_check",
    srcs = ["picture_check.cc"],
    hdrs = ["picture_check.h"],
    deps = [
        ":picture",
        "//common:files",
        "//common:status_macros",
        "//common:text",
        "//common/process",
        "//worker/data:fingerprint",
        "@conda//:absl",
    ],
)

cc_library(
    name = "cifar",
    srcs = ["cifar.cc"],
    hdrs = ["cifar.h"],
    deps = [
        ":image",
        "//common:files",
        "//common:status_macros",
        "//worker/data/files:file_list",
        "//worker/data/files:input_error",
        "//worker/data/files:text_file",
        "//worker/data/files:unpack",
        "@conda//:absl",
    ],
)

cc_library(
    name = "image_store",
    srcs = ["image_store.cc"],
    hdrs = ["image_store.h"],
    deps = [
        ":image",
        ":picture",
        "//common:files",
        "//worker/data:fingerprint",
        "//worker/data/files:input_error",
        "@conda//:absl",
    ],
)

cc_library(
    name = "resample",
    srcs = ["resample.cc"],
    hdrs = ["resample.h"],
    copts = ["-ftree-vectorize"],
    deps = [
        ":image",
        "//common:config",
    ],
)

cc_library(
    name = "image_transform",
    srcs = ["image_transform.cc"],
    hdrs = ["image_transform.h"],
    deps = [
        ":image",
        ":resample",
        "//common:config",
        "//common:philox",
        "//models:pixel_scale",
    ],
)

cc_library(
    name = "image_queue",
    srcs = ["image_queue.cc"],
    hdrs = ["image_queue.h"],
    deps = [
        ":image",
        "@conda//:absl",
    ],
)

cc_test(
    name = "pictures_test",
    size = "small",
    srcs = ["pictures_test.cc"],
    deps = [
        ":cifar",
        ":image_queue",
        ":image_transform",
        ":picture",
        ":picture_check",
        ":picture_list",
        "//common:files",
        "//worker/data/testing:fixtures",
        "//worker/data/testing:pictures",
        "@conda//:gtest_main",
    ],
)
