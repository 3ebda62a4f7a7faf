"""Trains script_on_gpu.py with Shoal and in plain PyTorch: on a GPU if there is a real one."""

import functools
import json
import os
import sys
from pathlib import Path

import support
from machine import SHOAL, WITHHELD, Machine
from results import MEASURED, PASSED, Journal

# The package `shoal` stands beside the script, where Python finds it.
SCRIPT = [sys.executable, "-B", str(Path(__file__).with_name("script_on_gpu.py"))]


def device_of(machine: Machine) -> str:
    return "cuda" if machine.has_real_gpu else "cpu"


def place_of(machine: Machine) -> str:
    return "on the GPU" if machine.has_real_gpu else "on the CPU"


def with_shoal(machine: Machine, *options: str, output: Path | None = None) -> str:
    """Returns what the job printed."""
    machine.require_pytorch()
    config = support.json_in(support.output_of(*SCRIPT, "config", *options))
    # The script's PyTorch keeps the user's own libraries.
    command = ["env", f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}", *SCRIPT, "shoal"]
    command += [*options, *([f"--output={output}"] if output else [])]
    overrides = [f"cluster.device={device_of(machine)}", "cluster.workers=1", "--", *command]
    with support.Job(SHOAL, config, overrides, machine.prefix) as job:
        job.finish()
        return "".join(log.read_text() for log in job.run_dir.glob("logs/worker*"))


def alone(machine: Machine, *options: str) -> str:
    machine.require_pytorch()
    return support.output_of(*SCRIPT, "alone", f"--device={device_of(machine)}", *options)


def against_pytorch(machine: Machine, journal: Journal) -> None:
    def check(*options: str) -> str:
        folder = support.new_folder()
        ours, reference = folder / "shoal.pt", folder / "alone.pt"
        with_shoal(machine, *options, output=ours)
        alone(machine, *options, f"--output={reference}")
        found = support.json_in(support.output_of(*SCRIPT, "compare", ours, reference))
        return (
            f"losses differ by {found['loss']:.1e} and the weights' changes by "
            f"{found['weight_change']:.1e} (limit {found['limit']:.1e})"
        )

    for name, options in {"with batch norm": [], "without buffers": ["--no-buffers"]}.items():
        title = f"a script {name} follows plain PyTorch, {place_of(machine)}"
        journal.attempt(title, functools.partial(check, *options))


def speed(machine: Machine, journal: Journal) -> None:
    options, model = ["--no-buffers"], "a tiny script"
    if machine.has_real_gpu:
        precision = "bf16" if machine.fastest_precision == "bf16" else "fp32"
        options += ["--size=large", f"--precision={precision}"]
        model = f"a script of BERT-base's size at batch 32 in {precision}"
    rates: dict[str, float] = {}

    def measure(side: str) -> str:
        output = (with_shoal if side == "Shoal" else alone)(machine, *options)
        result = json.JSONDecoder().raw_decode(output, output.rindex('{"device"'))[0]
        rate = rates[side] = result["samples_per_second"]
        lines = [f"{rate:,.1f} samples/s; {1e3 * result['seconds_per_step']:.1f} ms a step"]
        if side != "Shoal" and "Shoal" in rates:
            lines.append(f"Shoal, over this: {rates['Shoal'] / rate:.2f}")
        return WITHHELD if machine.emulated else "\n".join(lines)

    for side in ["Shoal", "PyTorch, eager"]:
        journal.attempt(
            f"{model}, {place_of(machine)}: {side}",
            functools.partial(measure, side),
            PASSED if machine.emulated else MEASURED,
        )
