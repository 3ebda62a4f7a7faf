"""What nvcc made of the kernels: no spills, 16-byte accesses, and tensor cores."""

import re
from pathlib import Path

import pytest

NOTES = Path("worker/backend/cuda/kernels/compiled_object.notes")
VECTORISED = [
    "ActivationBackward",
    "ActivationForward",
    "AddBias",
    "AddPieces",
    "AddValues",
    "BatchNormBackward",
    "BatchNormForward",
    "ColumnSum",
    "CrossEntropy",
    "DistanceSum",
    "Dropout",
    "FusedAttention",
    "GatherRows",
    "LayerNormBackward",
    "LayerNormForward",
    "MaxPool",
    "MaxPoolBackward",
    "NormGradientSum",
    "Scale",
    "SumRows",
]
SIXTEEN_BYTES = r"(\.nc)?\.(v4\.[ubfs]32|v2\.[ubs]64)"

each_architecture = pytest.mark.parametrize("architecture", [75, 80, 90])


def kernels(architecture):
    """The PTX of each kernel, by its mangled name."""
    (path,) = NOTES.glob(f"*.compute_{architecture}.ptx")
    return dict(body.split("(", 1) for body in re.split(r"\.entry ", path.read_text())[1:])


def instances(architecture, stem):
    """A kernel's instances, without those in bf16 for tensor cores that do not have it."""
    mangled = f"{len(stem) + len('Kernel')}{stem}Kernel"
    found = {name: ptx for name, ptx in kernels(architecture).items() if mangled in name}
    if stem == "FusedAttention" and architecture < 80:
        found = {name: ptx for name, ptx in found.items() if "bfloat16" not in name}
    assert found
    return found


@each_architecture
def test_no_kernel_spills_or_uses_the_stack(architecture):
    reports = re.findall(
        rf"entry function '(\w+)' for 'sm_{architecture}'\n.*\n\s*(.*)",
        (NOTES / "ptxas.txt").read_text(),
    )
    assert {name for name, _ in reports} == kernels(architecture).keys()
    for name, report in reports:
        assert report == "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads", name


@each_architecture
@pytest.mark.parametrize("stem", VECTORISED)
def test_loads_and_stores_are_sixteen_bytes_wide(architecture, stem):
    for name, ptx in instances(architecture, stem).items():
        assert re.search(r"ld\.global" + SIXTEEN_BYTES, ptx), name
        assert re.search(r"st\.global" + SIXTEEN_BYTES, ptx), name


@each_architecture
def test_attention_multiplies_on_tensor_cores_and_sums_in_fp32(architecture):
    fused = instances(architecture, "FusedAttention")
    # Three passes and two head sizes, for each dtype.
    assert len(fused) == (12 if architecture >= 80 else 6)
    for name, ptx in fused.items():
        types = r"f32\.bf16\.bf16\.f32" if "bfloat16" in name else r"f32\.f32"
        assert re.search(r"wmma\.mma\.sync\.aligned\.\w+\.\w+\.m16n16k16\." + types, ptx), name


@each_architecture
def test_tensor_cores_load_from_shared_memory(architecture: int) -> None:
    """Only a load that names shared memory becomes an ldmatrix."""
    dtypes = set()
    for name, ptx in kernels(architecture).items():
        for load in re.findall(r"wmma\.load\.[\w.]+", ptx):
            assert ".shared." in load, f"{load} in {name}"
            dtypes.add(load.rsplit(".", 1)[1])
    assert dtypes == {"f32", "f16"} | ({"bf16"} if architecture >= 80 else set())


@each_architecture
def test_no_kernel_uses_atomics(architecture):
    for name, ptx in kernels(architecture).items():
        assert not re.search(r"\s(atom|red)\.", ptx), name
