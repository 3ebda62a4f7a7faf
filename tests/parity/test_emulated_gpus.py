"""A few steps of one worker that drives two emulated GPUs."""

from tests.parity import reference
from tests.parity.convnet_runs import clear_convnet_runs
from tests.parity.jobs import BertJob
from tests.parity.outcome import Difference, Outcome


def short_bert_job(folder):
    """Batches of 5, 5, 1 and 5 pairs: the GPUs' shares are uneven, and once one has none."""
    return BertJob(folder, columns=2, steps=4, rows=11, batch=5)


def test_bert_follows_transformers_on_gpus(shoal, train_on_gpus, record_property):
    job = short_bert_job(shoal.folder)
    expected = reference.train(job)
    assert expected.column("grad_norm").max() > job.config["optimizer"]["clip_norm"]
    difference = Difference.between(train_on_gpus(job), expected, job.model.state_dict())
    record_property("transformers", str(difference))
    difference.assert_small()


def test_with_dropout_gpus_follow_the_cpu(shoal, train_on_gpus, record_property):
    job = short_bert_job(shoal.folder)
    initial = job.model.state_dict()
    cpu = Outcome.of(shoal.train(shoal.write_config(job.config), "model.dropout=0.1"))
    difference = Difference.between(train_on_gpus(job, "model.dropout=0.1"), cpu, initial)
    record_property("CPU", str(difference))
    difference.assert_small()

    without_dropout = reference.train(job)
    Difference.between(without_dropout, cpu, initial).assert_noticed()


def test_the_convnet_follows_pytorch_on_gpus(shoal, train_on_gpus, record_property):
    for number, (job, expected) in enumerate(clear_convnet_runs(shoal.folder, 3)):
        outcome = train_on_gpus(job, name=f"run-{number}")
        difference = Difference.between(outcome, expected, job.model.state_dict())
        record_property(f"run {number}", str(difference))
        difference.assert_small()
