"""Fine-tunes a pretrained BERT on SST-2. The archive holds neither, so the user names both."""

import support
from machine import SHOAL, Machine
from results import Failure, Journal, NotRun
from training_checks import ON_ONE_GPU

# Guessing gives 0.51 on SST-2's dev rows, so a model that reaches this has learnt from its steps.
MIN_ACCURACY = 0.7


def fine_tune(machine: Machine, journal: Journal) -> None:
    def check() -> str:
        if not machine.bert:
            raise NotRun("give --bert FOLDER and --sst2 FOLDER")
        config = {
            "model": {"pretrained": machine.bert},
            "data": {
                "train": f"{machine.sst2}/train.tsv",
                "eval": f"{machine.sst2}/dev.tsv",
                "text": ["sentence"],
                "max_length": 128,
            },
            "train": {"global_batch_size": 32, "epochs": 1},
            "optimizer": {"lr": 3e-5},
        }
        with support.Job(SHOAL, config, [*ON_ONE_GPU, *machine.keys], machine.prefix) as job:
            job.finish()
            summary = job.read("summary.json")
        accuracy = summary["eval"]["accuracy"]
        detail = (
            f"accuracy {accuracy:.3f} on {summary['eval']['samples']:,} rows (at least "
            f"{MIN_ACCURACY}), after {summary['steps']:,} steps in {summary['precision']}"
        )
        if not machine.emulated:
            detail += f", at {summary['samples_per_second']:,.0f} samples/s"
        if not accuracy >= MIN_ACCURACY:
            raise Failure(detail)
        return detail

    journal.attempt("a pretrained BERT learns SST-2", check)
