"""The job in which train.py runs. Needs no PyTorch."""

from pathlib import Path

SCRIPT = Path(__file__).with_name("train.py")
OPTIMIZER = {"lr": 0.003, "weight_decay": 0.1, "warmup_steps": 2}
CONFIG = {
    "output_dir": "run",
    "model": {"type": "external"},
    "train": {"global_batch_size": 24, "micro_batch_size": 4, "epochs": 7},
    "optimizer": OPTIMIZER,
    "cluster": {"servers": 2, "device": "cpu"},
}
