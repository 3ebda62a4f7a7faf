"""A worker of trainer.py. Its one argument is a JSON object with the arguments of `main`."""

import fcntl
import json
import os
import sys
from pathlib import Path
from typing import Any

from trainer_journal import WORKERS, Journal, Work, cores_of


def take_slot(folder: Path) -> int:
    """Binds this process to cores that no other worker has, until it ends.

    Shoal's workers have no rank, so a lock decides. A forked child does not inherit this kind.
    """
    for slot in range(WORKERS):
        descriptor = os.open(folder / f"slot-{slot}", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        os.sched_setaffinity(0, cores_of(slot))
        return slot
    raise SystemExit(f"more than {WORKERS} workers are running")


def main(system: str, folder: str, work: dict[str, Any], save_steps: int | None) -> None:
    slot, journal = take_slot(Path(folder)), Journal(Path(folder))

    def record(kind: str, **fields: object) -> None:
        journal.write(kind, slot, os.getpid(), **fields)

    record("start")
    # PyTorch is imported only now, so that a restart costs the other worker's cores nothing.
    import trainer_training

    if system == "torchft":
        trainer_training.with_torchft(Work(**work), record, slot)
    else:
        output_dir = Path(folder) / "output"
        trainer_training.with_trainer(Work(**work), record, system, output_dir, save_steps)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
