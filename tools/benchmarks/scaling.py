"""Simulated rates of 8 to 1,024 GPUs, from assumed costs. Nothing here is measured on a GPU.

  python tools/benchmarks/scaling.py

Each machine has 8 GPUs, one worker and one shard, and nothing is encrypted.
tests/simulator/README.md describes the model.
"""

import argparse

import predictor
from predictor import Plan

GPUS_PER_MACHINE = 8
GPU_FLOPS = 200e12
TOKENS = 512
PAYLOAD_SHARE = 0.9  # The part of a link's nominal rate that TCP gives to payload.
DEVICE_COPY_BYTES_PER_SECOND = 50e9
MACHINE: Plan = {
    "wire": "bf16",
    "latency": 50e-6,
    "copy_rate": 2e9,
    "sum_rate": 4e9,
    "update_rate": 4e9,
    "message": 10e-6,
    "jitter": 0.05,
    "steps": 3,
}
# Each model's parameters, layers and width.
MODELS = {"bert-base": (110_000_000, 12, 768), "bert-large": (335_000_000, 24, 1024)}
MICRO_BATCH = 32  # The samples in one pass of one GPU.


def plan_of(model: str, machines: int, gigabits: int, samples: int) -> Plan:
    parameters, layers, width = MODELS[model]
    # Only the layers' matrix products and attention count; embeddings are looked up.
    forward_flops = TOKENS * layers * (2 * 12 * width**2 + 4 * TOKENS * width)
    forward = forward_flops / (GPUS_PER_MACHINE * GPU_FLOPS)
    return {
        **MACHINE,
        "workers": machines,
        "link_mbit": 1000 * gigabits * PAYLOAD_SHARE,
        "parameters": parameters,
        "layers": layers,
        "batch": machines * GPUS_PER_MACHINE * samples,
        "micro_batch": GPUS_PER_MACHINE * MICRO_BATCH,
        "forward": forward,
        "backward": 2 * forward,
        "lease": 2 * 4 * parameters / DEVICE_COPY_BYTES_PER_SECOND,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    predictor.add_flag(parser)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--machines", type=int, nargs="+", default=[1, 2, 8, 32, 128])
    add("--gigabits", type=int, nargs="+", default=[25, 100])
    add("--samples", type=int, nargs="+", default=[32, 128], help="a GPU's samples in a step")
    options = parser.parse_args()
    simulate = predictor.program(options)
    print("Simulated, with assumed costs and cluster.security=token.")
    print("Samples a second, and their share of what the GPUs' passes alone would give:")
    for model in options.models:
        for samples in options.samples:
            for gigabits in options.gigabits:
                print(f"{model}, {samples} samples a GPU, {gigabits} Gb/s:")
                for machines in options.machines:
                    plan = plan_of(model, machines, gigabits, samples)
                    rate = predictor.samples_per_second(simulate, plan)
                    share = rate * (float(plan["forward"]) + float(plan["backward"])) / machines
                    gpus = machines * GPUS_PER_MACHINE
                    print(f"  {gpus} GPUs: {rate:,.0f} ({share:.2f})", flush=True)


if __name__ == "__main__":
    main()
