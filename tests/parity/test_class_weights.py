"""train.class_weights against the `weight` of PyTorch's cross-entropy, with a mean over the step.

The optimizer is plain SGD without clipping, so the change of the weights is the gradient itself.
"""

from types import SimpleNamespace

import numpy as np
import torch
from sklearn.utils.class_weight import compute_class_weight

from tests.harness import Run
from tests.parity import reference
from tests.parity.outcome import Difference, Outcome
from tests.parity.table_jobs import ClassificationJob
from tests.parity.tagging_job import TAGS, TaggingJob

SGD = {"type": "sgd", "lr": 0.1, "weight_decay": 0, "clip_norm": 0, "schedule": "constant"}


def train_in_pytorch(job, weights):
    """Returns the job's Outcome with a weighted loss in the place of transformers' own."""
    smoothing = job.config["train"].get("label_smoothing", 0)
    plain_loss = type(job).loss

    def loss(model, batch):
        def weighted_model(labels, **inputs):
            logits = model(**inputs).logits.flatten(0, -2)
            weight = torch.tensor(weights, dtype=logits.dtype)
            return SimpleNamespace(
                loss=torch.nn.functional.cross_entropy(
                    logits, labels.flatten(), weight, label_smoothing=smoothing
                )
            )

        return plain_loss(job, weighted_model, batch)

    job.loss = loss
    return reference.train(job)


def three_shared_a_step(run: Run) -> bool:
    return any(line["workers"] == 3 for line in run.metrics())


def test_balanced_classes_on_one_worker_and_on_three(shoal, record_property):
    job = ClassificationJob(shoal.folder, classes=5, steps=40, batch=48, **SGD)
    job.config["train"] |= {"class_weights": "balanced", "label_smoothing": 0.1}
    labels = [label for _, label in job.samples]
    weights = compute_class_weight("balanced", classes=np.arange(5), y=labels)
    expected = train_in_pytorch(job, weights)
    initial = job.model.state_dict()
    Difference.between(train_in_pytorch(job, [1] * 5), expected, initial).assert_noticed()

    config = shoal.write_config(job.config)
    outcomes = {}
    for mode in ("false", "true"):
        settings = ["train.micro_batch_size=4", f"train.deterministic={mode}"]
        alone = shoal.train(config, *settings, "cluster.workers=1", name=f"one-{mode}")
        shared = shoal.train_until(
            three_shared_a_step, config, *settings, "cluster.workers=3", name=f"three-{mode}"
        )
        outcomes |= {run.path.name: Outcome.of(run) for run in (alone, shared)}
    for name, outcome in outcomes.items():
        difference = Difference.between(outcome, expected, initial)
        record_property(name, str(difference))
        difference.assert_small()
    assert shoal.run("one-true").losses() == shoal.run("three-true").losses()
    assert shoal.run("one-true").weights() == shoal.run("three-true").weights()

    other = ["train.micro_batch_size=4", "train.class_weights={up: 2}"]
    resumed = shoal.start("train", config, f"output_dir={shoal.run('one-false')}", *other)
    assert "train.class_weights" in resumed.wait(2)


def test_listed_weights_of_tags_on_gpus(shoal, train_on_gpus, record_property):
    job = TaggingJob(shoal.folder, steps=3, rows=11, batch=5, **SGD)
    listed = {"O": 0, "B-person": 400, "I-creative-work": 0.5}
    job.config["train"]["class_weights"] = listed
    expected = train_in_pytorch(job, [listed.get(tag, 1) for tag in TAGS])
    initial = job.model.state_dict()
    difference = Difference.between(train_on_gpus(job), expected, initial)
    record_property("fp32", str(difference))
    difference.assert_small()

    # At this scale the heavy tag's gradient would overflow fp16, yet no step may be skipped.
    fp16 = ["train.precision=fp16", "train.loss_scale=16384"]
    difference = Difference.between(train_on_gpus(job, *fp16, name="fp16"), expected, initial)
    record_property("fp16", str(difference))
    assert max(difference.loss, difference.grad_norm) <= 6 * 2**-11  # As in test_precisions.py.


def test_a_step_whose_classes_weigh_nothing_is_skipped(shoal):
    job = ClassificationJob(shoal.folder, classes=2, steps=8, batch=1, **SGD)
    job.config["train"]["class_weights"] = {job.names[0]: 0}
    counted = [step for step, (_, label) in enumerate(job.samples[:8], 1) if label == 1]
    output = shoal.start("train", shoal.write_config(job.config), "output_dir=run").wait()
    assert shoal.run().steps() == counted
    assert 0 < output.count("skipped: train.class_weights gives") == 8 - len(counted)
