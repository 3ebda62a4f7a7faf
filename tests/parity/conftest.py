"""Builds the programs, and prints how far each comparison was from its peer."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness import Shoal

# Before transformers is imported, which reads them once.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
pytest.register_assert_rewrite("tests.parity.outcome", "tests.parity.scoring")

from tests.parity.outcome import Outcome  # noqa: E402
from tests.parity.pretraining_job import PretrainingJob  # noqa: E402
from tests.parity.task_jobs import JOBS  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
BUILD_DEADLINE_S = 3600


def build(target):
    command = [ROOT / "tools/bazel", "build", target]
    return subprocess.run(command, capture_output=True, text=True, timeout=BUILD_DEADLINE_S)


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """A copy of the programs, so that a build during the tests does not swap them."""
    result = build("//tools:programs")
    assert result.returncode == 0, result.stderr
    return shutil.copytree(
        ROOT / "bazel-bin/tools/bin",
        tmp_path_factory.mktemp("programs"),
        dirs_exist_ok=True,
    )


@pytest.fixture(scope="session")
def two_emulated_gpus(tmp_path_factory):
    """The environment in which a worker finds them."""
    result = build("//tests/cuda_emulator:libshoal_cuda_emulated.so")
    if "is incompatible and cannot be built" in result.stderr:
        pytest.skip("the CUDA emulator needs a CUDA toolkit's headers; set CUDA_HOME to one")
    assert result.returncode == 0, result.stderr
    plugin = shutil.copy(
        ROOT / "bazel-bin/tests/cuda_emulator/libshoal_cuda_emulated.so",
        tmp_path_factory.mktemp("plugin"),
    )
    return {"SHOAL_CUDA_PLUGIN": str(plugin), "SHOAL_EMULATED_GPUS": "2"}


@pytest.fixture(scope="session")
def samples_tool(tmp_path_factory):
    result = build("//tests/samples")
    assert result.returncode == 0, result.stderr
    return shutil.copy(ROOT / "bazel-bin/tests/samples/samples", tmp_path_factory.mktemp("samples"))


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
