"""The archive of tools/gpu-check, unpacked away from the checkout, with no real GPU."""

import importlib
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.harness import DEADLINE_S

ROOT = Path(__file__).resolve().parents[2]
BUILD_DEADLINE_S = 3600
GPU_PARTS = ["ops", "sanitizer", "parity", "nccl", "kill"]
BENCHMARKS = ["pretraining", "finetuning"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """The folder into which a new archive is unpacked."""
    folder = tmp_path_factory.mktemp("gpu check")
    command = [ROOT / "tools/gpu-check", "--level=0", folder / "check.tar.xz"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=BUILD_DEADLINE_S)
    if "needs a CUDA 13 toolkit" in result.stderr:
        pytest.skip("the archive needs a CUDA toolkit; set CUDA_HOME to one")
    assert result.returncode == 0, result.stderr
    assert (folder / "check.tar.xz").stat().st_size < 48 * 2**20
    with tarfile.open(folder / "check.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    return folder / "shoal-gpu-check"


@pytest.fixture
def run(archive, tmp_path):
    """Returns the report, and the status and name of each result by part."""

    def run(*flags, status=0, **environment):
        environment |= {"PATH": os.defpath, "PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}
        result = subprocess.run(
            [archive / "run", *flags],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=2 * DEADLINE_S,
        )
        assert result.returncode == status, result.stdout + result.stderr
        report = (tmp_path / "gpu-check.txt").read_text()
        sections = re.findall(r"^== (\w+).*\n((?:.+\n)+)", report, re.MULTILINE)
        line = re.compile(r"^([A-Z][A-Z ]*[A-Z]) +(.+)", re.MULTILINE)
        return report, {part: line.findall(text) for part, text in sections}

    return run


@pytest.fixture
def module(monkeypatch):
    for folder in ["tools/gpu_check", "tools/benchmarks"]:
        monkeypatch.syspath_prepend(ROOT / folder)
    return importlib.import_module


def output_of(*command, env=None):
    return subprocess.check_output(command, env=env, text=True, timeout=DEADLINE_S).rstrip()


def statuses(results):
    return [status for status, _ in results]


def test_only_glibc_and_nvidias_libraries_come_from_outside(archive):
    binaries = [*archive.glob("bin/*"), archive / "lib/libshoal_cuda.so"]
    assert len(binaries) == 4
    for binary in binaries:
        listing = output_of("ldd", binary, env={"PATH": os.defpath})
        found = dict(re.findall(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", listing, re.MULTILINE))
        assert found["libstdc++.so.6"].startswith(str(archive))
        for name, path in found.items():
            outside = re.match(r"lib(c|m|dl|rt|pthread|resolv|cudart|cublasLt|cudnn|nccl)\.", name)
            assert path.startswith(str(archive)) != bool(outside), f"{binary}: {name} is {path}"

    # No library is looked for in the build's folders, NVIDIA's included.
    patchelf = Path(output_of(ROOT / "tools/environment", "build")) / "bin/patchelf"
    for file in [*archive.glob("bin/*"), *archive.glob("lib/*")]:
        assert output_of(patchelf, "--print-rpath", file) in ["$ORIGIN", "$ORIGIN/../lib"], file


def test_with_no_gpu_the_gpu_parts_are_not_run(run):
    report, results = run()
    assert list(results) == ["cpu", *GPU_PARTS, *BENCHMARKS]
    assert statuses(results["cpu"]) == ["PASSED", "PASSED"]
    for part in GPU_PARTS:
        assert statuses(results[part]) == ["NOT RUN"]
    for part, count in zip(BENCHMARKS, [5, 4], strict=True):
        (status, name), *tiny = results[part]
        assert (status, name.split()[0]) == ("NOT RUN", "BERT-base")
        assert statuses(tiny) == ["MEASURED"] * count
        assert all(re.match("a tiny BERT .*, on the CPU: ", name) for _, name in tiny)
    assert "target" not in report
    assert "Nothing ran on a GPU" in report


def test_emulated_gpus_are_named_and_never_timed(run, two_emulated_gpus):
    report, results = run("--only", "sanitizer", "kill", "pretraining", **two_emulated_gpus)
    assert statuses(results["sanitizer"]) == ["NOT RUN"] * 2
    assert statuses(results["kill"]) == ["PASSED"]
    assert statuses(results["pretraining"]) == ["NOT RUN"] + ["PASSED"] * 5
    assert all(name.endswith("(emulated)") for part in results.values() for _, name in part)
    assert not re.search(r"\d s\b|/s\b|\bms\b", report)


def test_it_goes_on_after_a_failure(run, two_emulated_gpus):
    fault = {"SHOAL_EMULATED_FAULT": "no_driver"}
    _, results = run("--only", "cpu", "ops", status=1, **two_emulated_gpus, **fault)
    assert {part: statuses(found) for part, found in results.items()} == {
        "machine": ["FAILED"],
        "cpu": ["PASSED", "PASSED"],
        "ops": ["NOT RUN"],
    }


def test_a_part_that_hangs_is_ended_and_keeps_its_results(module, tmp_path, monkeypatch):
    runner = module("run_checks")
    part = tmp_path / "part.py"
    part.write_text(f"""
import pathlib, sys, time
sys.path.append({str(ROOT / "tools/gpu_check")!r})
import results
journal = results.Journal(pathlib.Path(sys.argv[-1]))
journal.attempt("divides", lambda: 1 / 0)
journal.attempt("returns", lambda: "")
journal.attempt("hangs", lambda: time.sleep({DEADLINE_S}))
""")
    monkeypatch.setattr(runner.parts, "__file__", str(part))
    machine = runner.Machine("", [], "", None, False, False, [])
    found = runner.run_part(runner.PARTS[0], machine, tmp_path, seconds=3)
    assert [(result.name, result.status) for result in found] == [
        ("divides", "FAILED"),
        ("returns", "PASSED"),
        ("hangs", "OUT OF TIME"),
    ]


@pytest.mark.parametrize(
    ("precision", "field", "inside", "outside"),
    [
        ("fp32", "loss", 2.00009, 2.00011),
        ("bf16", "loss", 2.046, 2.048),
        ("fp16", "grad_norm", 2.008, 2.009),
        ("tf32", "loss", 2.0, float("nan")),
    ],
)
def test_parity_has_the_stated_limits(module, precision, field, inside, outside):
    checks = module("training_checks")
    step = {"step": 1, "loss": 2.0, "grad_norm": 2.0}
    assert "limit" in checks.compare([step | {field: inside}], [step], precision)
    with pytest.raises(checks.Failure):
        checks.compare([step | {field: outside}], [step], precision)


def test_only_pretraining_on_a_real_gpu_has_targets(module):
    speed = module("speed")
    gpu = {"ordinal": 0, "name": "GPU", "precisions": ["fp32", "bf16"]}
    machine = speed.Machine("", [gpu], "", "2", True, False, [])

    def endings(work):
        benchmark = speed.Benchmark(machine, *work)
        benchmark.runs = {"auto": {"rate": 13}, "fp32": {"rate": 11}}
        lines = benchmark.shoal_over({"rate": 10}, "rate", speed.TARGET_RATIO, ".2f")
        return [line.partition(": ")[2] for line in lines]

    assert endings(speed.PRETRAINING) == ["1.30 (target 1.20: met)", "1.10 (target 1.20: MISSED)"]
    assert endings(speed.FINETUNING) == ["1.30", "1.10"]


def test_pytorchs_wheels_are_found_unless_they_are_for_cuda_12(module, tmp_path, monkeypatch):
    libraries = module("nvidia_libraries")
    for file in [
        "old/nvidia/cuda_runtime/lib/libcudart.so.12",
        "old/nvidia/cudnn/lib/libcudnn.so.9",
        "new/nvidia/cu13/lib/libcudart.so.13",
        "new/nvidia/cudnn/lib/libcudnn.so.9",
        "new/nvidia/nccl/lib/libnccl.so.2",
        "new/nvidia/nvshmem/lib/libnvshmem_host.so.3",
        "toolkit/lib64/libcudart.so.13",
    ]:
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    for site in ["new", "old"]:
        monkeypatch.syspath_prepend(tmp_path / site)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    wheels = [tmp_path / f"new/nvidia/{name}/lib" for name in ["cu13", "cudnn", "nccl"]]
    assert libraries.folders()[:4] == [*wheels, tmp_path / "toolkit/lib64"]
