"""A fuzzer, and the ordinary test that replays its seeds and finds."""

def fuzzer(name, deps, finds = [], test_deps = []):
    """NAME.cc defines Parsers(), and `finds` are test sources. tools/fuzz builds NAME."""
    native.cc_library(
        name = name + "_parsers",
        srcs = [name + ".cc"],
        deps = deps + [":parsers", "@conda//:absl"],
        alwayslink = True,
    )
    native.cc_binary(
        name = name,
        tags = ["manual"],
        deps = [":entry", name + "_parsers"],
    )
    native.cc_test(
        name = name + "_test",
        size = "small",
        srcs = finds,
        deps = test_deps + [
            ":parsers",
            ":seeds_test",
            name + "_parsers",
            "@conda//:absl",
            "@conda//:gtest_main",
        ],
    )
