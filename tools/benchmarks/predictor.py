"""Runs `simulate predict`."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path

import support

# The flags of `simulate predict`, with underscores for dashes. True is a flag without a value.
Plan = Mapping[str, float | str | bool]


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--simulate", type=Path, help="the simulator, in place of a fresh build")


def program(options: argparse.Namespace) -> Path:
    if options.simulate:
        return Path(options.simulate).absolute()
    support.build("//tests/simulator:simulate")
    return support.ROOT / "bazel-bin/tests/simulator/simulate"


def flags(plan: Plan) -> list[str]:
    words = []
    for name, value in plan.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        else:
            words.append(f"{flag}={value:.4g}" if isinstance(value, float) else f"{flag}={value}")
    return words


def samples_per_second(simulate: Path, plan: Plan) -> float:
    output = support.output_of(simulate, "predict", *flags(plan))
    return float(re.findall(r"(\S+) samples a second", output)[0])
