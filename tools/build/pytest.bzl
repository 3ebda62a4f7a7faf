"""Runs Python tests with a conda environment's pytest, so that Bazel needs no rules_python."""

def pytest_test(name, src, data = [], **kwargs):
    """Defines a test that runs `src`, with the workspace's root as working directory.

    The Python is the build environment's, unless the test inherits $SHOAL_PYTHON.
    """
    native.sh_test(
        name = name,
        srcs = ["//tools/build:run_pytest.sh"],
        args = ["$(rootpath @conda//:bin/python)", "$(rootpath %s)" % src],
        data = data + [src, "@conda//:bin/python"],
        **kwargs
    )
