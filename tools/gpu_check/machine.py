"""What the machine offers, as Shoal and PyTorch each see it."""

import dataclasses
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bounded
import nvidia_libraries
import support
from results import FAILED, OUT_OF_TIME, NotRun, Result, tail

ARCHIVE = Path(__file__).resolve().parents[1]
SHOAL = ARCHIVE / "bin/shoal"
DATA = ARCHIVE / "data"
WITHHELD = "it ran; its figures are withheld"  # What stands for a timing on emulated GPUs.


@dataclasses.dataclass
class Machine:
    library_path: str
    gpus: list[dict[str, Any]]  # The usable GPUs, as `shoal doctor --json` gives them.
    no_gpu_reason: str
    pytorch: str | None  # PyTorch's version, if it starts.
    pytorch_has_gpu: bool
    emulated: bool
    description: list[str]
    # The rest is what the user has asked for.
    skips_pytorch: bool = False
    plugins: Sequence[str] = ()  # Further plug-ins to measure.
    keys: Sequence[str] = ()  # Overrides for the benchmarks and for SST-2.
    bert: str = ""
    sst2: str = ""
    plugin: str = ""  # Replaces the usual plug-in, in one of the `variants`.

    @property
    def prefix(self) -> list[str]:
        """The start of every command of Shoal's. PyTorch keeps the user's own libraries."""
        plugin = [f"SHOAL_CUDA_PLUGIN={self.plugin}"] if self.plugin else []
        return ["env", f"LD_LIBRARY_PATH={self.library_path}", *plugin]

    @property
    def has_real_gpu(self) -> bool:
        return bool(self.gpus) and not self.emulated

    @property
    def fastest_precision(self) -> str:
        if not self.gpus:
            return "fp32"
        return "bf16" if "bf16" in self.gpus[0]["precisions"] else "fp16"

    def variants(self) -> dict[str, "Machine"]:
        """This machine, and then a copy for each further plug-in, by the plug-in's name."""
        others = {Path(path).name: dataclasses.replace(self, plugin=path) for path in self.plugins}
        return {"the usual plug-in": self} | (others if self.gpus else {})

    def require_pytorch(self, on_gpu: bool = True) -> None:
        if self.pytorch is None:
            raise NotRun("--no-pytorch" if self.skips_pytorch else "no PyTorch")
        if on_gpu and self.has_real_gpu and not self.pytorch_has_gpu:
            raise NotRun("this PyTorch sees no GPU")


def ask(name: str, command: list[str], seconds: float, log: Path) -> tuple[Any, Result]:
    """Returns the JSON that `command` prints, or None; and the result to report for None."""
    status = bounded.run(command, seconds, log)
    output = log.read_text(errors="replace")
    if status is None:
        return None, Result(OUT_OF_TIME, name, tail(f"{output}no answer in {seconds:.0f} s"))
    return support.json_in(output), Result(FAILED, name, tail(f"exit status {status}\n{output}"))


def describe_gpu(gpu: dict[str, Any]) -> str:
    state = gpu["obstacle"] or ", ".join(gpu["precisions"])
    size = f"{gpu['memory_bytes'] / 2**30:.0f} GiB"
    return f"GPU {gpu['ordinal']}: {gpu['name']}, capability {gpu['capability']}, {size}; {state}"


def survey(
    logs: Path, pytorch_seconds: float, shoal_seconds: float, **wishes: Any
) -> tuple[Machine, list[Result]]:
    """Returns the machine, with `wishes` as its last fields, and its problems."""
    plugin = os.environ.get("SHOAL_CUDA_PLUGIN", "")
    machine = Machine(nvidia_libraries.library_path(), [], "", None, False, False, [], **wishes)
    lines, problems = machine.description, []
    lines.append(f"Revision: {(ARCHIVE / 'REVISION').read_text().strip()}")
    lines.append(f"Host: {support.describe_host()}")

    command = [*support.PEER, '{"measurement": "describe"}']
    pytorch = None
    if not machine.skips_pytorch:
        pytorch, trouble = ask("PyTorch starts", command, pytorch_seconds, logs / "pytorch.log")
    if machine.skips_pytorch:
        lines.append("PyTorch: not asked for")
    elif pytorch:
        machine.pytorch, machine.pytorch_has_gpu = pytorch["version"], bool(pytorch["gpus"])
        lines.append(f"PyTorch: {machine.pytorch}; GPUs that it sees: {len(pytorch['gpus'])}")
    else:
        lines.append(f"PyTorch: none that starts in {sys.executable}")
        if importlib.util.find_spec("torch"):
            problems.append(trouble)

    command = [*machine.prefix, str(SHOAL), "doctor", "--list", "--json"]
    doctor, trouble = ask("shoal doctor answers", command, shoal_seconds, logs / "doctor.log")
    if doctor:
        machine.gpus = [gpu for gpu in doctor["gpus"] if not gpu["obstacle"]]
        machine.no_gpu_reason = doctor["no_gpu_reason"] or ""
        libraries = ", ".join(f"{name} {version}" for name, version in doctor["libraries"].items())
        lines += [f"Shoal: {doctor['version']}; {libraries}", *map(describe_gpu, doctor["gpus"])]
        if not machine.gpus and (machine.pytorch_has_gpu or plugin):
            problems.append(Result(FAILED, "Shoal finds the GPUs", machine.no_gpu_reason))
    else:
        # The other parts may still work, or say more about what is wrong.
        problems.append(trouble)
        machine.no_gpu_reason = "shoal doctor gave no answer"
        for ordinal, (name, major) in enumerate(pytorch["gpus"] if pytorch else []):
            precisions = ["fp32", "fp16", *(["tf32", "bf16"] if major >= 8 else [])]
            machine.gpus.append({"ordinal": ordinal, "name": name, "precisions": precisions})

    # An emulator that offers no GPU is known only by its file's name.
    machine.emulated = any(gpu.get("emulated") for gpu in machine.gpus) or any(
        "emulated" in Path(path).name for path in [plugin, *machine.plugins]
    )
    if machine.keys:
        lines.append(f"Keys of Shoal's benchmarks: {' '.join(machine.keys)}")
    if plugin:
        lines.append(f"SHOAL_CUDA_PLUGIN: {plugin}")
    if not machine.gpus:
        lines.append(f"No GPU: {machine.no_gpu_reason}")
    elif not machine.emulated:
        lines.append(f"LD_LIBRARY_PATH of Shoal's programs: {machine.library_path}")
    return machine, problems
