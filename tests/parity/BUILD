# These tests need PyTorch, so `//...` leaves them out and tests/parity/run starts them.

load("@cuda//:config.bzl", "HAS_CUDA")
load("//tools/build:pytest.bzl", "pytest_test")

package(default_testonly = True)

SUBJECTS = [file.removeprefix("test_").removesuffix(".py") for file in glob(["test_*.py"])]

EMULATOR = ["//tests/cuda_emulator:libshoal_cuda_emulated.so"] if HAS_CUDA else []

# What a download from the hub reads.
HUB_VARIABLES = [
    "CURL_CA_BUNDLE",
    "HF_ENDPOINT",
    "HF_HUB_DISABLE_XET",
    "HF_HUB_DOWNLOAD_TIMEOUT",
    "HF_HUB_ETAG_TIMEOUT",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "https_proxy",
]

[pytest_test(
    name = subject + "_test",
    size = "large",
    src = "test_%s.py" % subject,
    data = EMULATOR + glob(
        ["*.py"],
        exclude = ["test_*.py"],
    ) + [
        ":libcuda.so.1",
        "//examples",
        "//tests:harness.py",
        "//tests:scripts",
        "//tests/end_to_end:stored",
        "//tests/samples",
        "//tests/tokenize",
        "//tools:programs",
        "//tools:python",
    ],
    env_inherit = HUB_VARIABLES + [
        "SHOAL_DATA",
        "SHOAL_PYTHON",
    ],
    tags = [
        "manual",
        "processes",
    ],
) for subject in SUBJECTS]

test_suite(
    name = "parity",
    tags = ["manual"],
    tests = [subject + "_test" for subject in SUBJECTS],
)

cc_binary(
    name = "libcuda.so.1",
    srcs = ["counting_driver.cc"],
    linkshared = True,
)
