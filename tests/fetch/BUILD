load("//tools/build:pytest.bzl", "pytest_test")

pytest_test(
    name = "fetch_test",
    size = "small",
    src = "test_fetch.py",
    data = ["//tools:binaries"],
    env_inherit = ["SHOAL_DATA"],
)

pytest_test(
    name = "shared_folder_test",
    size = "small",
    src = "test_shared_folder.py",
    data = ["//tools/cli/fetch:fashion-mnist"],
)
