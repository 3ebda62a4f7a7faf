"""The library and the test of a folder, which take their sources from the files' names."""

load(":precompiled_header.bzl", "UNOPTIMISED")

_TEST_FILES = ["*_test.cc", "test_support.*"]

# Who may use the libraries under each top folder. The root's BUILD file has the groups.
_LAYERS = {
    "common": "//visibility:public",
    "models": "//:models_and_up",
    "ps": "//:ps_and_up",
    "worker": "//:worker_and_up",
}

def _precompiled(name):
    """Attributes that make the compiler begin with a precompiled header of //tools/build."""
    disabled = "//tools/build:no_precompiled_headers"
    return select({
        disabled: [],
        "//conditions:default": ["-include", "$(BINDIR)/tools/build/%s.h" % name],
    }), select({disabled: [], "//conditions:default": ["//tools/build:" + name]})

def _folder_name():
    return native.package_name().split("/")[-1]

# buildifier: disable=unnamed-macro
def folder_library(exclude = [], deps = [], copts = [], **kwargs):
    """Defines the library that is named after the folder, and holds all its C++ but the tests.

    Args:
      exclude: Files that belong to other targets, such as a program's main.
      deps: What the files include, apart from Abseil.
      copts: Flags for the compiler.
      **kwargs: Further attributes of cc_library.
    """

    # In Highway's functions, g++ takes -ffp-contract from the precompiled header, and would fuse.
    flags, inputs = ([], []) if "-ffp-contract=off" in copts else _precompiled("source_headers")
    kwargs.setdefault("visibility", [_LAYERS.get(native.package_name().split("/")[0], "//:tools_and_up")])
    native.cc_library(
        name = _folder_name(),
        srcs = native.glob(["*.cc"], exclude = _TEST_FILES + exclude, allow_empty = True),
        hdrs = native.glob(["*.h"], exclude = _TEST_FILES + exclude, allow_empty = True),
        additional_compiler_inputs = inputs,
        copts = flags + copts,
        deps = deps + ["@conda//:absl"],
        linkstatic = True,
        **kwargs
    )

def folder_test(name = None, srcs = None, exclude = [], deps = [], size = "small", **kwargs):
    """Defines a GoogleTest program over the folder's library.

    Args:
      name: By default FOLDER_test.
      srcs: By default all of the folder's *_test.cc and test_support files.
      exclude: Test files that need a process of their own.
      deps: What the tests include, apart from the folder's library, Abseil and GoogleTest.
      size: As for cc_test.
      **kwargs: Further attributes of cc_test.
    """
    name = name or _folder_name() + "_test"
    flags, inputs = _precompiled("test_headers")

    # Test code is not optimised, which makes it compile in under half the time.
    native.cc_library(
        name = name + "_cases",
        testonly = True,
        srcs = srcs or native.glob(_TEST_FILES, exclude = exclude, allow_empty = True),
        additional_compiler_inputs = inputs,
        copts = flags + UNOPTIMISED,
        deps = deps + [_folder_name(), "@conda//:gtest_main"],
        linkstatic = True,
        alwayslink = True,
    )
    native.cc_test(name = name, size = size, deps = [name + "_cases"], **kwargs)
