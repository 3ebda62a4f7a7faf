"""The archive of tools/gpu-check, unpacked away from the checkout, with no real GPU."""

import importlib
import os
import random
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.harness import DEADLINE_S

ROOT = Path(__file__).resolve().parents[2]
BUILD_DEADLINE_S = 3600
GPU_PARTS = ["ops", "parity", "shards", "kill", "nccl", "sst2", "sanitizer"]
TIMING = r"\d s\b|/s\b|\b[mu]s\b"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """The folder into which a new archive is unpacked."""
    folder = tmp_path_factory.mktemp("gpu check")
    command = [ROOT / "tools/gpu-check", "--level=2", folder / "check.tar.xz"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=BUILD_DEADLINE_S)
    if "needs a CUDA 13 toolkit" in result.stderr:
        pytest.skip("the archive needs a CUDA toolkit; set CUDA_HOME to one")
    assert result.returncode == 0, result.stderr
    assert (folder / "check.tar.xz").stat().st_size < 48 * 2**20
    output_of(sys.executable, "-m", "tarfile", "-e", folder / "check.tar.xz", folder)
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
            timeout=5 * DEADLINE_S,
        )
        assert result.returncode == status, result.stdout + result.stderr
        report = next(tmp_path.glob("gpu-check*.txt")).read_text()
        sections = re.findall(r"^== (\w+).*\n((?:.+\n)+)", report, re.MULTILINE)
        line = re.compile(r"^(PASSED|MEASURED|FAILED|OUT OF TIME|NOT RUN) +(.+)", re.MULTILINE)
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


def test_with_no_gpu_the_results_are_checked_on_the_cpu(run):
    report, results = run("results")
    assert {part: statuses(found) for part, found in results.items()} == {
        **{part: ["NOT RUN"] for part in GPU_PARTS},
        "script": ["PASSED", "PASSED"],
        "cpu": ["PASSED", "PASSED"],
    }
    assert "Nothing ran on a GPU" in report


def test_with_no_gpu_the_benchmarks_are_tiny_and_keep_their_logs(run, tmp_path):
    report, results = run("speed")
    assert statuses(results["kernels"]) == ["NOT RUN"]
    for part, count in {"finetuning": 3, "pretraining": 4, "images": 2}.items():
        assert statuses(results[part]) == ["NOT RUN"] + ["MEASURED"] * count
        assert all(", on the CPU: " in name for _, name in results[part][1:])
    assert statuses(results["script_speed"]) == ["MEASURED"] * 2
    assert "target" not in report

    with tarfile.open(tmp_path / "gpu-check-speed-logs.tar.gz") as logs:
        kept = {(Path(name).parts[1], Path(name).name) for name in logs.getnames()}
    assert {("images", "trace.json"), ("script_speed", "metrics.jsonl")} <= kept
    assert not [name for _, name in kept if name.endswith(".safetensors")]


def test_emulated_gpus_give_right_results(run, two_emulated_gpus):
    parts = {"parity": 20, "shards": 5, "kill": 2, "nccl": 7}
    flags = ["--no-pytorch", "--only", *parts, "sst2", "sanitizer"]
    report, results = run("results", *flags, **two_emulated_gpus)
    assert {part: statuses(found) for part, found in results.items()} == {
        **{part: ["PASSED"] * count for part, count in parts.items()},
        "sst2": ["NOT RUN"],
        "sanitizer": ["NOT RUN"] * 2,
    }
    assert "give --bert FOLDER and --sst2 FOLDER" in report
    assert all(name.endswith("(emulated)") for part in results.values() for _, name in part)
    assert not re.search(TIMING, report)


def test_plugins_are_compared_with_keys_and_without_pytorch(run, two_emulated_gpus, tmp_path):
    other = shutil.copy(two_emulated_gpus["SHOAL_CUDA_PLUGIN"], tmp_path / "other.so")
    flags = ["--no-pytorch", f"--plugin={other}", "--set=optimizer.type=lamb"]
    report, results = run("speed", *flags, "--only", "kernels", "finetuning", **two_emulated_gpus)
    assert statuses(results["kernels"]) == ["PASSED"] * 4
    assert [(status, name.partition(": ")[2]) for status, name in results["finetuning"][1:]] == [
        ("PASSED", "Shoal, shard on the GPU (emulated)"),
        ("PASSED", "Shoal, shard on the host (emulated)"),
        ("PASSED", "Shoal with other.so, shard on the GPU (emulated)"),
        ("NOT RUN", "PyTorch, eager (emulated)"),
        ("NOT RUN", "PyTorch, compiled (emulated)"),
    ]
    assert not re.search(TIMING, report)
    with tarfile.open(tmp_path / "gpu-check-speed-logs.tar.gz") as logs:
        configs = [logs.extractfile(f).read() for f in logs if f.name.endswith("run/config.yaml")]
    assert [b"lamb" in config for config in configs] == [True] * 3


@pytest.mark.parametrize(("lr", "verdict"), [(5e-3, "PASSED"), (1e-9, "FAILED")])
def test_a_given_bert_must_learn_the_rows(run, archive, two_emulated_gpus, tmp_path, lr, verdict):
    rows = "sentence\tlabel\n" + "w1 w2\t0\nw3 w4\t1\n" * 160
    for name in ["train.tsv", "dev.tsv"]:
        (tmp_path / name).write_text(rows)
    flags = [f"--bert={archive}/data/bert", "--sst2=.", f"--set=optimizer.lr={lr}", "--no-pytorch"]
    flags += ["--set=data.max_length=16", "--only=sst2"]
    report, results = run(*flags, status=verdict == "FAILED", **two_emulated_gpus)
    assert "on 320 rows (at least 0.7), after 10 steps" in report
    assert statuses(results["sst2"]) == [verdict]


@pytest.mark.parametrize(
    ("fault", "failing"),
    [
        ("no_cudnn", {"parity"}),
        ("no_cublas", {"parity", "shards", "nccl"}),
        ("nccl_wrong_sum", {"nccl"}),
        ("crash", {"nccl"}),  # It strikes the second GPU.
    ],
)
def test_it_goes_on_after_a_library_fails(run, two_emulated_gpus, fault, failing):
    parts = ["parity", "shards", "nccl", "cpu"]
    machine = two_emulated_gpus | {"SHOAL_EMULATED_FAULT": fault}
    _, results = run("--no-pytorch", "--only", *parts, status=1, **machine)
    assert {part: len(found) for part, found in results.items()} == {
        "parity": 20,
        "shards": 5,
        "nccl": 7,
        "cpu": 2,
    }
    assert {part for part in parts if "FAILED" in statuses(results[part])} == failing
    if fault == "no_cudnn":
        assert statuses(results["parity"]) == ["PASSED"] * 8 + ["FAILED"] * 12


def test_it_goes_on_without_a_driver(run, two_emulated_gpus):
    fault = {"SHOAL_EMULATED_FAULT": "no_driver"}
    _, results = run("--only", "cpu", "ops", status=1, **two_emulated_gpus, **fault)
    assert {part: statuses(found) for part, found in results.items()} == {
        "machine": ["FAILED"],
        "cpu": ["PASSED", "PASSED"],
        "ops": ["NOT RUN"],
    }


def test_logs_that_do_not_fit_are_named(module, tmp_path, monkeypatch):
    logs = module("logs")
    monkeypatch.setattr(logs, "MAX_BYTES", 1000)
    (tmp_path / "small.log").write_text("text")
    (tmp_path / "large.json").write_bytes(random.Random(0).randbytes(2000))
    logs.pack(tmp_path, tmp_path / "logs.tar.gz")
    with tarfile.open(tmp_path / "logs.tar.gz") as packed:
        assert {entry.name: packed.extractfile(entry).read() for entry in packed} == {
            "logs/small.log": b"text",
            "logs/LEFT_OUT.txt": b"large.json\n",
        }


def test_the_table_of_kernels_has_a_column_for_each_plugin(module):
    timing = {"name": "Add 2x3", "seconds": 2e-6, "bytes_per_second": 3e9, "flops_per_second": None}
    columns = {"a": [timing], "b": [timing | {"flops_per_second": 4e12}]}
    columns["c"] = [{"name": "Add 2x3", "failure": "refused"}]
    assert module("kernel_speed").table(columns).splitlines() == [
        "                      a                    b       c",
        "Add 2x3  2.0 us, 3 GB/s  2.0 us, 4.0 TFLOP/s  failed",
    ]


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


def test_only_bert_on_a_real_gpu_has_targets(module):
    speed = module("speed")
    gpu = {"ordinal": 0, "name": "GPU", "precisions": ["fp32", "bf16"]}
    machine = speed.Machine("", [gpu], "", "2", True, False, [])

    def endings(work):
        benchmark = speed.Benchmark(machine, *work)
        benchmark.runs = {"GPU": {"rate": 13}, "host": {"rate": 11}}
        lines = benchmark.shoal_over({"rate": 10}, "rate", speed.TARGET_RATIO, ".2f")
        return [line.partition(": ")[2] for line in lines]

    assert endings(speed.PRETRAINING) == ["1.30 (target 1.20: met)", "1.10 (target 1.20: MISSED)"]
    assert endings(speed.FINETUNING) == endings(speed.PRETRAINING)
    assert endings(speed.IMAGES) == ["1.30", "1.10"]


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
