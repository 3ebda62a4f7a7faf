"""Trains a job in Shoal, and gathers what Shoal and transformers then say of its export."""

import json

import pytest
from transformers import AutoTokenizer

from tests.parity.outcome import LOSS_TOLERANCE

COUNTED_TOLERANCE = 1e-8  # Of a metric that only counts.


class Scored:
    def __init__(self, shoal, job, *overrides):
        self.shoal, self.job = shoal, job
        self.arguments = [shoal.write_config(job.config), f"data.eval={job.eval_file}", *overrides]
        # Dropout is on, so that leaving it on in evaluation shows.
        self.run = shoal.train(*self.arguments, "model.dropout=0.1", "train.eval_every_steps=10000")

        export = self.run.path / "model"
        self.model, loading = job.auto_class.from_pretrained(export, output_loading_info=True)
        assert not loading["missing_keys"]
        assert not loading["unexpected_keys"]
        assert not loading["mismatched_keys"]
        assert self.model.config.architectures == [type(job.model).__name__]
        self.model.requires_grad_(False)
        self.tokenizer = AutoTokenizer.from_pretrained(export)

    def command(self, name, *options):
        self.shoal.start(name, *self.arguments, "cluster.workers=2", *options).wait()

    def predictions(self):
        """What `shoal predict` makes of the evaluation data."""
        output = self.shoal.folder / "predictions.jsonl"
        files = ["--input", self.job.eval_file, "--output", output]
        self.command("predict", "--model", self.run.path / "model", *files, "output_dir=other")
        return [json.loads(line) for line in output.read_bytes().splitlines()]

    def assert_metrics(self, samples, counted, computed=(), confusion=None):
        """Training's last evaluation and `shoal eval` both give these, the loss, and no others.

        Only `shoal eval` gives the `confusion` matrix.
        """
        loss = self.job.loss(self.model, self.job.eval_samples).item()
        computed = {"loss": loss, **dict(computed)}
        expected = {
            "samples": samples,
            **{name: pytest.approx(x, abs=COUNTED_TOLERANCE) for name, x in counted.items()},
            **{name: pytest.approx(x, abs=LOSS_TOLERANCE) for name, x in computed.items()},
        }
        for name, value in (counted | computed).items():
            assert name.endswith("loss") or 0.05 < value < 0.95, f"{name} would show little"
        assert self.run.json("summary.json")["eval"] == expected
        self.command("eval", f"output_dir={self.run}")
        if confusion:
            expected["confusion_matrix"] = confusion
        assert self.run.json("eval.json") == expected
