load(":fuzzer.bzl", "fuzzer")

package(default_testonly = True)

cc_library(
    name = "parsers",
    srcs = ["parsers.cc"],
    hdrs = ["parsers.h"],
    linkstatic = True,
    deps = ["@conda//:absl"],
)

cc_library(
    name = "entry",
    srcs = ["entry.cc"],
    linkstatic = True,
    deps = [
        ":parsers",
        "//common:files",
        "@conda//:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "seeds_test",
    srcs = ["seeds_test.cc"],
    linkstatic = True,
    deps = [
        ":parsers",
        "@conda//:gtest_main",
    ],
    alwayslink = True,
)

cc_library(
    name = "live_job",
    srcs = ["live_job.cc"],
    hdrs = ["live_job.h"],
    deps = [
        "//common:metrics",
        "//common/config_file",
        "//common/protocol:node",
        "//ps/coordinator",
        "//ps/shard:shard_node",
        "//worker/client:worker_node",
        "@conda//:absl",
    ],
)

cc_library(
    name = "edit",
    srcs = ["edit.cc"],
    hdrs = ["edit.h"],
    deps = [
        "//common/wire:schema",
        "@conda//:capnp",
    ],
)

fuzzer(
    name = "wire",
    finds = ["wire_test.cc"],
    test_deps = [
        ":live_job",
        "//common/wire:codec",
    ],
    deps = [
        ":edit",
        ":live_job",
        "//common:status_macros",
        "//common/protocol:packing",
        "//common/transport:shared_links",
        "//common/wire:codec",
    ],
)

fuzzer(
    name = "job_files",
    finds = ["job_files_test.cc"],
    deps = [
        "//common:files",
        "//common:status_macros",
        "//common/config_file",
        "//common/safetensors:reader",
        "//common/safetensors:writer",
        "//common/trace",
        "//common/transport:address",
        "//common/transport:cluster_file",
        "//common/transport:job_key",
        "//common/wire:codec",
        "//ps/checkpoint",
        "//ps/checkpoint:disk_archive",
        "//ps/run:best_folder",
        "//ps/run:summary",
        "//worker/data/testing:fixtures",
    ],
)

fuzzer(
    name = "data_files",
    deps = [
        "//common:status_macros",
        "//common/encoding:text_decoder",
        "//worker/data:classes",
        "//worker/data/answering:question_reader",
        "//worker/data/files:json_objects",
        "//worker/data/files:text_file",
        "//worker/data/files:text_stream",
        "//worker/data/files:utf8",
        "//worker/data/labels:label_list",
        "//worker/data/table:labeled_table",
        "//worker/data/tagging:entities",
        "//worker/data/tagging:sentence_reader",
        "//worker/data/testing:fixtures",
        "//worker/task/text:table_labels",
    ],
)

fuzzer(
    name = "model_files",
    deps = [
        "//common:files",
        "//common:status_macros",
        "//worker/data:fingerprint",
        "//worker/data/corpus:token_file",
        "//worker/data/hub:model_folder",
        "//worker/data/images:cifar",
        "//worker/data/images:idx",
        "//worker/data/images:image_transform",
        "//worker/data/images:picture",
        "//worker/data/testing:fixtures",
        "//worker/data/testing:pictures",
        "//worker/data/tokenizer",
        "//worker/data/tokenizer:spec_reader",
        "//worker/data/tokenizer:spec_writer",
        "//worker/task:bert_settings",
        "//worker/task:class_names",
        "//worker/task:model_config",
        "//worker/task:weight_files",
        "//worker/task/holdout:training_record",
        "//worker/task/image:image_input",
        "//worker/task/image:timm_config",
    ],
)
