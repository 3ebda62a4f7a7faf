"""Twenty steps of each head against its class in transformers, also with frozen tensors."""

import pytest
import torch

from tests.parity import reference
from tests.parity.outcome import WEIGHT_CHANGE_TOLERANCE, Difference, Outcome
from tests.parity.task_jobs import JOBS

FROZEN = {
    "lower_half": ("regression", ["bert.embeddings.*", "bert.encoder.layer.0.*"]),
    "all_but_the_head": ("token_classification", ["bert.*"]),
    "scattered": ("multi_label", ["*.LayerNorm.bias", "*.query.*", "*.1.output.dense.weight"]),
    "the_head": ("question_answering", ["qa_outputs.*", "*.position_embeddings.*"]),
    "tied_decoder": ("next_sentence", ["*.word_embeddings.*", "cls.predictions.transform.*"]),
}
each_task = pytest.mark.parametrize("task", JOBS)
each_freeze = pytest.mark.parametrize(("task", "patterns"), FROZEN.values(), ids=FROZEN)


@pytest.fixture
def compare(record_property):
    def assert_follows_transformers(outcome, job):
        initial = job.model.state_dict()
        difference = Difference.between(outcome, reference.train(job), initial)
        record_property("transformers", str(difference))
        difference.assert_small()
        for name, weight in outcome.weights.items():
            if reference.matches(name, job.config["model"].get("freeze", [])):
                assert torch.equal(weight, initial[name]), name

    return assert_follows_transformers


@pytest.fixture
def train_on_cpus(shoal):
    """Micro-batches differ in their numbers of targets, so a mean of their means would show."""
    cluster = ["cluster.servers=2", "cluster.workers=2", "train.micro_batch_size=3"]
    return lambda job: Outcome.of(shoal.train(shoal.write_config(job.config), *cluster))


@each_task
def test_a_task_follows_transformers(make_job, train_on_cpus, compare, task):
    job = make_job(task)
    compare(train_on_cpus(job), job)


@each_task
def test_a_task_follows_transformers_on_gpus(make_job, train_on_gpus, compare, task):
    job = make_job(task, steps=4, rows=11, batch=5)
    compare(train_on_gpus(job), job)


@each_freeze
def test_freezing_follows_requires_grad(make_job, train_on_cpus, compare, task, patterns):
    job = make_job(task)
    job.config["model"]["freeze"] = patterns
    compare(train_on_cpus(job), job)


@each_freeze
def test_freezing_follows_requires_grad_on_gpus(make_job, train_on_gpus, compare, task, patterns):
    job = make_job(task, steps=3, rows=11, batch=5)
    job.config["model"]["freeze"] = patterns
    compare(train_on_gpus(job), job)


@each_task
def test_rounding_alone_stays_far_inside_the_tolerance(make_job, record_property, task):
    job = make_job(task)
    single = reference.train(job)
    job.model.double()
    difference = Difference.between(single, reference.train(job), job.model.state_dict())
    record_property("PyTorch in fp64", str(difference))
    assert difference.weight_change < WEIGHT_CHANGE_TOLERANCE / 5
