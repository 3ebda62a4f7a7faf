"""A worker's script. It notes its batches and its end in the job's folder."""

import argparse
import json
import os
import signal
import time
from pathlib import Path

import shoal
import torch
from subjects import SAMPLES, SUBJECTS

parser = argparse.ArgumentParser()
parser.add_argument("subject", choices=SUBJECTS)
parser.add_argument("--together", type=int, default=1, help="wait until so many have started")
parser.add_argument("--die-at", type=int, nargs="*", default=[], help="steps; once for each")
options = parser.parse_args()
subject = SUBJECTS[options.subject]()
notes = Path(os.environ["SHOAL_JOIN"]) / "notes"
notes.mkdir(exist_ok=True)
log = notes / f"{os.getpid()}.batches"
log.touch()
deadline = time.monotonic() + 120
while len(list(notes.glob("*.batches"))) < options.together and time.monotonic() < deadline:
    time.sleep(0.05)


def is_first_at(step):
    try:
        (notes / f"{step}.death").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


with shoal.join(subject.model, num_samples=SAMPLES) as job, log.open("a", buffering=1) as lines:
    for batch in job:
        assert (job.step, job.device.type, job.is_main) == (batch.step, "cpu", False)
        # A data check has the same batch as the worker that trains on it, but needs no gradient.
        print(json.dumps(vars(batch) | {"needs_gradient": None}), file=lines)
        with job.autocast():
            loss, count = subject.loss(batch.indices, batch.step)
        job.backward(loss, count=count)
        if batch.step in options.die_at and is_first_at(batch.step):
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.01)  # Or one worker would be as fast as several, and be left alone with it.

torch.save(
    subject.model.state_dict(), notes / f"{os.getpid()}.{'main' if job.is_main else 'other'}"
)
