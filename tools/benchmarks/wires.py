"""What a narrow cluster.wire does to a model, beside the spread of fp32 over several seeds.

  "$(tools/environment)/bin/python" tools/benchmarks/wires.py --sst2 data/sst2

  quickstart   the quickstart's accuracy, on its two workers and two servers
  bert         a random BERT 4x256 on SST-2, on two workers: the mean training loss over the last
               third of the steps, and the loss on dev.tsv

Every wire runs every seed, so each run has one in fp32 with the same weights, data and dropout.
"""

import argparse
import json
import statistics
from pathlib import Path

import support
from against_pytorch import BERT_SIZES

WIRES = ["fp32", "bf16", "int8"]
Scores = dict[str, float]


def train(shoal: Path, config: str | Path, wire: str, seed: int) -> tuple[Scores, list[float]]:
    """Returns the last evaluation, and each step's loss."""
    run = support.new_folder() / "run"
    settings = [f"output_dir={run}", f"seed={seed}", f"cluster.wire={wire}", "cluster.device=cpu"]
    support.output_of(shoal, "train", config, *settings)
    support.remove_weights(run)
    summary = json.loads((run / "summary.json").read_text())
    return summary["eval"], [step["loss"] for step in support.read_metrics(run)]


def quickstart(shoal: Path, options: argparse.Namespace, wire: str, seed: int) -> Scores:
    scores, _ = train(shoal, "quickstart", wire, seed)
    return {"accuracy": scores["accuracy"]}


def bert(shoal: Path, options: argparse.Namespace, wire: str, seed: int) -> Scores:
    vocab = Path(options.vocab).resolve() if Path(options.vocab).exists() else options.vocab
    folder = options.sst2.resolve()
    files = {"train": folder / "train.tsv", "eval": folder / "dev.tsv"}
    config = {
        "model": {"vocab": vocab, "lowercase": True, "config": BERT_SIZES["4x256"]},
        "data": files | {"text": ["sentence"], "quoting": "none", "max_length": 128},
        "train": {"global_batch_size": 32, "max_steps": options.steps},
        "optimizer": {"lr": 3e-4},
        "cluster": {"workers": 2},
    }
    scores, losses = train(shoal, support.write_config(config), wire, seed)
    last_third = losses[2 * len(losses) // 3 :]
    return {"training loss": statistics.fmean(last_third), "dev loss": scores["loss"]}


WORK = {"quickstart": quickstart, "bert": bert}


def verdict(values: list[float], in_fp32: list[float]) -> str:
    low, high = min(in_fp32), max(in_fp32)
    place = "within" if low <= statistics.median(values) <= high else "OUTSIDE"
    largest = max(abs(own - other) for own, other in zip(values, in_fp32, strict=True))
    return (
        f"The median is {place} the range of fp32. A seed differs from its run in fp32 by up to "
        f"{largest:.4f}, and that range spans {high - low:.4f}."
    )


def main() -> None:
    parser = support.command_line(__doc__, WORK, seeds=3, steps=300)
    add = parser.add_argument
    add("--wires", nargs="+", choices=WIRES, default=["fp32", "int8"])
    add("--sst2", type=Path, help="for bert: a folder with SST-2's train.tsv and dev.tsv")
    add(
        "--vocab",
        default="google-bert/bert-base-uncased",
        help="for bert: an uncased vocab.txt, or a hub name or folder (default: %(default)s)",
    )
    options = parser.parse_args()
    if "bert" in options.only and not options.sst2:
        parser.error("bert needs --sst2")
    shoal = support.install()
    for name in options.only:
        in_fp32: dict[str, list[float]] = {}
        for wire in sorted(options.wires, key=WIRES.index):
            runs = [WORK[name](shoal, options, wire, seed) for seed in range(options.seeds)]
            for figure in runs[0]:
                values = [run[figure] for run in runs]
                by_seed = ", ".join(f"{value:.4f}" for value in values)
                spread = support.spread(values, 4)
                print(f"{name} in {wire}, {figure}: {spread}; by seed {by_seed}", flush=True)
                if wire == "fp32":
                    in_fp32[figure] = values
                elif figure in in_fp32:
                    print(f"  {verdict(values, in_fp32[figure])}", flush=True)


if __name__ == "__main__":
    main()
