load("//tools/build:pytest.bzl", "pytest_test")

package(default_visibility = ["//:tools_and_up"])

cc_binary(
    name = "server_update",
    srcs = ["server_update.cc"],
    # At -O2, g++ does not vectorise a loop of unknown length.
    copts = ["-O3"],
    deps = [
        "//common/base/process",
        "//common/config",
        "//common/optimizer",
        "//common/protocol",
        "//ps/shard",
        "//tools/cli/bench",
        "@conda//:absl",
        "@conda//:hwy",
    ],
)

cc_binary(
    name = "exchange_worker",
    srcs = ["exchange_worker.cc"],
    deps = [
        "//common/base",
        "//common/base/command",
        "//common/base/process",
        "//worker/backend/cpu",
        "//worker/client",
        "@conda//:absl",
    ],
)

pytest_test(
    name = "trainer_journal_test",
    size = "small",
    src = "test_trainer_journal.py",
    data = ["trainer_journal.py"],
)

pytest_test(
    name = "plot_figures_test",
    size = "small",
    src = "test_plot_figures.py",
    data = [
        "plot_figures.py",
        "//:docs/performance.md",
        "//:docs/performance.svg",
    ],
)
