load("//tools/build:pytest.bzl", "pytest_test")

pytest_test(
    name = "configs_test",
    size = "medium",
    src = "test_configs.py",
    data = [
        "//configs",
        "//tests:harness.py",
        "//tools:programs",
    ],
    env_inherit = ["SHOAL_DATA"],
    tags = ["processes"],
)
