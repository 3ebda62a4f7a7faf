"""A fuzzer, and the ordinary test that replays its seeds and finds."""

load("//tools/build:folder.bzl", "folder_test")

def fuzzer(name, deps = [], finds = []):
    """NAME.cc defines Parsers(), and `finds` are test sources. tools/fuzz builds NAME."""
    native.cc_library(
        name = name + "_parsers",
        srcs = [name + ".cc"],
        deps = deps,
        linkstatic = True,
        alwayslink = True,
    )
    native.cc_binary(name = name, tags = ["manual"], deps = [":entry", name + "_parsers"])
    folder_test(name = name + "_test", srcs = finds + ["seeds_test.cc"], deps = [name + "_parsers"])
