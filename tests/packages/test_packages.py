"""Installs the packages, and uses them where the checkout and its toolchain cannot be seen."""

import json
import os
import re
import shlex
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.building import BUILD_DEADLINE_S, ROOT
from tests.harness import Run, Shoal

SCRIPT = """\
import torch, shoal
model, x = torch.nn.Linear(3, 1), torch.randn(64, 3)
with shoal.join(model, len(x), config={"output_dir": "alone"}) as job:
    for batch in job:
        job.backward(model(x[batch.indices]).square().sum(), count=len(batch.indices))
print("done with", shoal.__file__)
"""


def output_of(*command, **options):
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=BUILD_DEADLINE_S, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def environment(name):
    return Path(output_of(ROOT / "tools/environment", name))


@pytest.fixture(scope="module")
def elsewhere():
    """Runs a command with empty folders in the place of all that built the packages."""
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("hiding the toolchain needs user namespaces")
    toolchain = environment("build")
    hidden = [ROOT, toolchain, *toolchain.parent.glob("output-*")]
    mounts = "".join(f"mount -t tmpfs none {shlex.quote(str(folder))} && " for folder in hidden)
    kept = {name: os.environ[name] for name in ["HOME", "XDG_CACHE_HOME"] if name in os.environ}

    def run(*command, folder):
        hide = ["unshare", "-rm", "sh", "-c", f'{mounts}exec "$@"', "sh"]
        return output_of(*hide, *command, cwd=folder, env={"PATH": "/usr/bin:/bin", **kept})

    return run


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return Path(output_of(ROOT / "tools/package", "wheel", tmp_path_factory.mktemp("wheel")))


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an archive")
    with tarfile.open(output_of(ROOT / "tools/package", "archive", folder)) as archive:
        archive.extractall(folder, filter="data")
    (root,) = (path for path in folder.iterdir() if path.is_dir())
    return root.rename(folder / "moved here")


def install(source, folder, python="package", *venv_flags):
    output_of(environment(python) / "bin/python", "-m", "venv", *venv_flags, folder / "venv")
    output_of(folder / "venv/bin/pip", "install", source)
    return folder / "venv/bin"


def assert_runs_the_quickstart(elsewhere, programs, folder):
    output_of(ROOT / "tools/fashion-mnist")
    elsewhere(programs / "shoal", "train", "quickstart", "train.max_steps=100", folder=folder)
    assert Run(folder / "runs/quickstart").json("summary.json")["eval"]["accuracy"] > 0.7
    assert "wikitext2" in elsewhere(programs / "shoal", "fetch", "--help", folder=folder)


def assert_reads_parquet(elsewhere, programs, folder):
    write = "import pandas; pandas.read_csv('train.tsv', sep='\\t').to_parquet('train.parquet')"
    job = Shoal(programs, folder).text_job()
    output_of(environment("pytorch") / "bin/python", "-c", write, cwd=folder)
    command = [programs / "shoal", "prepare", job, "data.train=train.parquet"]
    assert "train.parquet: Parquet" in elsewhere(*command, folder=folder)


def assert_runs_a_script(elsewhere, programs, python, folder, package):
    (folder / "train.py").write_text(SCRIPT)
    (folder / "job.yaml").write_text(
        json.dumps({"output_dir": "run", "model": {"type": "external"}})
    )
    output = elsewhere(
        programs / "shoal", "train", "job.yaml", "--", python, "train.py", folder=folder
    )
    assert f"done with {package}" in output
    assert Run(folder / "run").steps() == [1, 2, 3, 4, 5, 6]


def test_the_wheel_runs_the_quickstart(elsewhere, wheel, tmp_path):
    programs = install(wheel, tmp_path)
    assert_runs_the_quickstart(elsewhere, programs, tmp_path)
    assert_reads_parquet(elsewhere, programs, tmp_path)
    assert wheel.stat().st_size < 100e6
    for name in ["shoal-server", "shoal-worker"]:
        assert f"{name} --join" in elsewhere(programs / name, "--help", folder=tmp_path)


def test_the_wheel_runs_a_script(elsewhere, wheel, tmp_path):
    programs = install(wheel, tmp_path, "pytorch", "--system-site-packages")
    assert_runs_a_script(elsewhere, programs, programs / "python", tmp_path, tmp_path / "venv")
    assert "done with" in elsewhere(programs / "python", "train.py", folder=tmp_path)
    assert Run(tmp_path / "alone").steps() == [1, 2, 3, 4, 5, 6]


def test_the_archive_runs_the_quickstart_and_a_script(elsewhere, unpacked, tmp_path):
    assert_runs_the_quickstart(elsewhere, unpacked / "bin", tmp_path)
    assert_reads_parquet(elsewhere, unpacked / "bin", tmp_path)
    python = environment("pytorch") / "bin/python"
    assert_runs_a_script(elsewhere, unpacked / "bin", python, tmp_path, unpacked)


def test_an_install_from_git_runs_the_quickstart(elsewhere, tmp_path):
    """Of the last commit."""
    assert_runs_the_quickstart(elsewhere, install(f"git+{ROOT.as_uri()}", tmp_path), tmp_path)


def test_the_wheel_has_its_types_and_licences(wheel):
    with zipfile.ZipFile(wheel) as files:
        names = files.namelist()
        notices = files.read("shoal/licenses/NOTICES.txt").decode()
    assert "shoal/py.typed" in names
    assert "shoal/transformers/__init__.py" in names
    for library in [
        "zeromq",
        "libsodium",
        "capnproto",
        "libabseil",
        "libstdcxx",
        "cppzmq",
        "libarrow",
    ]:
        assert f"\n{library} " in notices
        assert any(name.startswith(f"shoal/licenses/{library}/") for name in names)


def test_the_wheel_has_the_plugin(wheel):
    query = [ROOT / "tools/bazel", "build", "//tools:cuda_plugin"]
    if "is incompatible" in subprocess.run(query, capture_output=True, text=True).stderr:
        pytest.skip("the CUDA plug-in needs a CUDA toolkit; set CUDA_HOME to one")
    with zipfile.ZipFile(wheel) as files:
        assert "shoal/lib/libshoal_cuda.so" in files.namelist()


def test_no_file_needs_a_newer_glibc_than_the_wheel_says(wheel, unpacked):
    readelf = environment("build") / "bin/x86_64-conda-linux-gnu-readelf"
    files = [*unpacked.glob("bin/*"), *unpacked.glob("lib/*"), *unpacked.glob("**/_libraries/*")]
    needed = re.findall(r"Name: GLIBC_2\.(\d+)", output_of(readelf, "--version-info", *files))
    assert max(map(int, needed)) <= int(re.search(r"manylinux_2_(\d+)", wheel.name)[1])
