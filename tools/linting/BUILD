load("//tools/build:pytest.bzl", "pytest_test")

pytest_test(
    name = "links_test",
    size = "small",
    src = "test_links.py",
    data = ["links.py"],
)

pytest_test(
    name = "type_names_test",
    size = "small",
    src = "test_type_names.py",
    data = ["type_names.py"],
)
