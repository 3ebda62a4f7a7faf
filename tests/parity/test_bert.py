"""Fifty steps of BERT against transformers."""

import re

import pytest

from tests.parity import reference
from tests.parity.jobs import MAX_LENGTH, BertJob
from tests.parity.outcome import WEIGHT_CHANGE_TOLERANCE, Difference, Outcome

texts = pytest.mark.parametrize("columns", [1, 2], ids=["single", "pairs"])


@texts
@pytest.mark.parametrize("size", [1, 3], ids=["1x1", "3x3"])
def test_bert_follows_transformers(shoal, record_property, size, columns):
    job = BertJob(shoal.folder, columns=columns)
    cluster = [f"cluster.servers={size}", f"cluster.workers={size}"]

    def uses_all_workers(run):
        return run.most_workers() == size and run.shared_a_step() == (size > 1)

    run = shoal.train_until(uses_all_workers, shoal.write_config(job.config), *cluster)

    difference = Difference.between(Outcome.of(run), reference.train(job), job.model.state_dict())
    record_property("transformers", str(difference))
    difference.assert_small()

    assert [line["samples"] for line in run.metrics()] == (([16] * 13 + [3]) * 4)[:50]
    # Chunks are dealt out in turn, so with this many every shard has some.
    first_log, *other_logs = [(run.path / f"logs/server-{i}.log").read_text() for i in range(size)]
    assert int(re.search(rf"in (\d+) chunks on {size} server", first_log)[1]) >= size
    shards = [int(re.search(rf"holding shard (\d+) of {size}", log)[1]) for log in other_logs]
    assert sorted(shards) == list(range(1, size))


@texts
@pytest.mark.parametrize("setting", ["weight_decay", "clip_norm"])
def test_forgetting_a_setting_would_fail(tmp_path, record_property, setting, columns):
    job = BertJob(tmp_path, columns=columns)
    without = reference.train(job, **{setting: 0})
    difference = Difference.between(without, reference.train(job), job.model.state_dict())
    record_property("PyTorch without it", str(difference))
    difference.assert_noticed()


@texts
def test_rounding_alone_stays_far_inside_the_tolerance(tmp_path, record_property, columns):
    job = BertJob(tmp_path, columns=columns)
    single = reference.train(job)
    job.model.double()
    difference = Difference.between(single, reference.train(job), job.model.state_dict())
    record_property("PyTorch in fp64", str(difference))
    assert difference.weight_change < WEIGHT_CHANGE_TOLERANCE / 5


@texts
def test_the_job_has_steps_on_both_sides_of_the_clipping_norm(tmp_path, columns):
    job = BertJob(tmp_path, columns=columns)
    clipped = reference.train(job).column("grad_norm") > job.config["optimizer"]["clip_norm"]
    assert len(clipped) / 2 < clipped.sum() < len(clipped)


def test_the_job_has_pairs_that_are_truncated_and_pairs_that_fit(tmp_path):
    job = BertJob(tmp_path, columns=2)
    lengths = [len(job.tokenizer(first, second).input_ids) for first, second, _ in job.samples]
    assert min(lengths) < MAX_LENGTH < max(lengths)
