"""Makes the test's own process the worker of a job, which saves importing PyTorch for each case."""

import importlib
import os
import signal
import sys

import torch
from safetensors.torch import load_file

SAMPLES = 8
CONFIG = {
    "model": {"type": "external"},
    "data": {"shuffle": False},
    "train": {"global_batch_size": 4, "micro_batch_size": 2, "epochs": 3},
    "optimizer": {
        "type": "sgd",
        "lr": 0.1,
        "weight_decay": 0,
        "schedule": "constant",
        "clip_norm": 0,
    },
    "cluster": {"workers": 0, "device": "cpu"},
}


def package_module(programs, name="shoal"):
    """Imports a module of the package that lies beside the programs."""
    folder = str(programs.parent / "python")
    if folder not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(name)


class OwnJob:
    """A job of CONFIG. `loss(indices, step)` returns the summed loss of a micro-batch."""

    def __init__(self, shoal, *overrides, config=CONFIG, run=None):
        """With the `run` of an earlier job, it resumes that."""
        self.package = package_module(shoal.programs)
        self.run = run or shoal.run(f"run{len(shoal.processes)}")
        path = shoal.write_config(config)
        self.process = shoal.start("train", path, f"output_dir={self.run}", *overrides)

    def join(self, model, samples=SAMPLES, **options):
        return self.package.join(model, samples, address=self.run.path, timeout=60, **options)

    def train(self, model, loss, **options):
        """Returns the exported state dict."""
        with self.join(model, **options) as job:
            for batch in job:
                job.backward(loss(batch.indices, batch.step), count=len(batch.indices))
        return self.exported()

    def exported(self):
        self.process.wait()
        return load_file(self.run.path / "model/model.safetensors")

    def refusal(self, model, loss, **options):
        """Returns the message with which both the script and the job must end."""
        try:
            self.train(model, loss, **options)
        except self.package.Error as error:
            message = str(error)
        else:
            raise AssertionError("the script was not refused")
        assert message in self.process.wait(2)
        return message


def lose_a_server(run):
    """Without a checkpoint, the job then starts again from its initial weights."""
    victim = run.wait_for_members("servers", 2)[1]
    os.kill(victim, signal.SIGKILL)
    run.wait_for_members("servers", 2, without=[victim])


def plain_result(model, loss, micro_batch_size=2):
    """Returns the state dict that PyTorch alone reaches with CONFIG."""
    optimizer = torch.optim.SGD(model.parameters(), CONFIG["optimizer"]["lr"])
    size = CONFIG["train"]["global_batch_size"]
    for step, rows in enumerate(torch.arange(SAMPLES).split(size) * CONFIG["train"]["epochs"], 1):
        for indices in rows.split(micro_batch_size):
            (loss(indices.tolist(), step) / size).backward()
        optimizer.step()
        optimizer.zero_grad()
    return dict(model.state_dict())
