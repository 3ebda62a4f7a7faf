"""What the machine offers, as Shoal and PyTorch each see it."""

import dataclasses
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

import bounded
import nvidia_libraries
import support
from results import FAILED, OUT_OF_TIME, Result, tail

ARCHIVE = Path(__file__).resolve().parents[1]
SHOAL = ARCHIVE / "bin/shoal"
DATA = ARCHIVE / "data"


@dataclasses.dataclass
class Machine:
    library_path: str
    gpus: list[dict[str, Any]]  # The usable GPUs, as `shoal doctor --json` gives them.
    no_gpu_reason: str
    pytorch: str | None  # PyTorch's version, if it starts.
    pytorch_has_gpu: bool
    emulated: bool
    description: list[str]

    @property
    def prefix(self) -> list[str]:
        """The start of every command of Shoal's. PyTorch keeps the user's own libraries."""
        return ["env", f"LD_LIBRARY_PATH={self.library_path}"]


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


def survey(scratch: Path, seconds: float) -> tuple[Machine, list[Result]]:
    """Returns the machine and its problems. PyTorch and Shoal each get `seconds` to answer."""
    plugin = os.environ.get("SHOAL_CUDA_PLUGIN", "")
    machine = Machine(nvidia_libraries.library_path(), [], "", None, False, False, [])
    lines, problems = machine.description, []
    lines.append(f"Revision: {(ARCHIVE / 'REVISION').read_text().strip()}")
    lines.append(f"Host: {support.describe_host()}")

    command = [*support.PEER, '{"measurement": "describe"}']
    pytorch, trouble = ask("PyTorch starts", command, seconds, scratch / "pytorch.log")
    if pytorch:
        machine.pytorch, machine.pytorch_has_gpu = pytorch["version"], bool(pytorch["gpus"])
        lines.append(f"PyTorch: {machine.pytorch}; GPUs that it sees: {len(pytorch['gpus'])}")
    else:
        lines.append(f"PyTorch: none that starts in {sys.executable}")
        if importlib.util.find_spec("torch"):
            problems.append(trouble)

    command = [*machine.prefix, str(SHOAL), "doctor", "--json"]
    doctor, trouble = ask("shoal doctor answers", command, seconds, scratch / "doctor.log")
    if doctor:
        machine.gpus = [gpu for gpu in doctor["gpus"] if not gpu["obstacle"]]
        machine.no_gpu_reason = doctor["no_gpu_reason"] or ""
        libraries = ", ".join(f"{name} {version}" for name, version in doctor["libraries"].items())
        lines += [f"Shoal: {doctor['version']}; {libraries}", *map(describe_gpu, doctor["gpus"])]
        if not machine.gpus and (machine.pytorch_has_gpu or plugin):
            problems.append(Result(FAILED, "Shoal finds the GPUs", machine.no_gpu_reason))
    else:
        # One kernel that crashes or hangs the doctor should not keep the other parts from running.
        problems.append(trouble)
        machine.no_gpu_reason = "shoal doctor gave no answer"
        for ordinal, (name, major) in enumerate(pytorch["gpus"] if pytorch else []):
            precisions = ["fp32", "fp16", *(["tf32", "bf16"] if major >= 8 else [])]
            machine.gpus.append({"ordinal": ordinal, "name": name, "precisions": precisions})

    names = [Path(plugin).name, *(gpu["name"] for gpu in machine.gpus)]
    machine.emulated = any("emulated" in name.lower() for name in names)
    if plugin:
        lines.append(f"SHOAL_CUDA_PLUGIN: {plugin}")
    if not machine.gpus:
        lines.append(f"No GPU: {machine.no_gpu_reason}")
    elif not machine.emulated:
        lines.append(f"LD_LIBRARY_PATH of Shoal's programs: {machine.library_path}")
    return machine, problems
