"""Finds the programs that Bazel built, and prints how far each comparison was from its peer."""

import os
from pathlib import Path

import pytest

from tests.harness import Shoal

# Before transformers is imported, which reads them once.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HOME"] = str(Path(os.environ["TEST_TMPDIR"]) / "hub")  # Bazel lets tests write here.
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # For the scripts that tests start.
pytest.register_assert_rewrite("tests.parity.outcome", "tests.parity.scoring")

from tests.parity.outcome import Outcome  # noqa: E402
from tests.parity.pretraining_job import PretrainingJob  # noqa: E402
from tests.parity.task_jobs import JOBS  # noqa: E402


@pytest.fixture(scope="session")
def programs():
    return Path("tools/bin/shoal").resolve().parent


@pytest.fixture(scope="session")
def two_emulated_gpus():
    plugin = Path("tests/cuda_emulator/libshoal_cuda_emulated.so").absolute()
    if not plugin.exists():
        pytest.skip("the CUDA emulator needs a CUDA toolkit's headers; set CUDA_HOME to one")
    return {"SHOAL_CUDA_PLUGIN": str(plugin), "SHOAL_EMULATED_GPUS": "2"}


@pytest.fixture(scope="session")
def samples_tool():
    return Path("tests/samples/samples").absolute()


@pytest.fixture
def shoal(programs, tmp_path):
    with Shoal(programs, tmp_path) as started:
        yield started


@pytest.fixture
def make_job(request, tmp_path):
    def make(task, **settings):
        job_class, own_settings = JOBS[task]
        if job_class is PretrainingJob:
            settings["samples_tool"] = request.getfixturevalue("samples_tool")
        return job_class(tmp_path, **own_settings, **settings)

    return make


@pytest.fixture
def train_on_gpus(shoal, two_emulated_gpus):
    def train(job, *overrides, name="gpus", gpus=2):
        config = shoal.write_config(job.config)
        cluster = ["cluster.device=cuda", "cluster.servers=2", "train.precision=fp32"]
        environment = two_emulated_gpus | {"SHOAL_EMULATED_GPUS": str(gpus)}
        run = shoal.train(config, *cluster, *overrides, name=name, environment=environment)
        (devices,) = run.json("summary.json")["hardware"]["devices"]
        assert devices.lower().count("emulated") == gpus
        return Outcome.of(run)

    return train


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    measured = [report for report in reports if report.user_properties]
    if measured:
        terminalreporter.section("measured differences")
    for report in measured:
        terminalreporter.line(report.head_line)
        for name, value in report.user_properties:
            terminalreporter.line(f"    {name}: {value}")
