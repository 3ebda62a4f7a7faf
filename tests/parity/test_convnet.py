"""Five steps of the convnet against PyTorch."""

import pytest

from tests.parity.convnet_runs import clear_convnet_runs
from tests.parity.outcome import Difference, Outcome


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return clear_convnet_runs(tmp_path_factory.mktemp("jobs"), 5)


@pytest.mark.parametrize("size", [1, 3], ids=["1x1", "3x3"])
def test_the_convnet_follows_pytorch(shoal, runs, record_property, size):
    cluster = [f"cluster.servers={size}", f"cluster.workers={size}"]

    def is_shared_if_it_can_be(run):
        return run.shared_a_step() == (size > 1)

    for number, (job, expected) in enumerate(runs):
        config = shoal.write_config(job.config)
        run = shoal.train_until(is_shared_if_it_can_be, config, *cluster, name=f"run-{number}")
        parameters = sum(tensor.numel() for tensor in job.model.parameters())
        assert run.json("summary.json")["parameters"] == parameters
        assert expected.column("grad_norm").max() > job.config["optimizer"]["clip_norm"]
        difference = Difference.between(Outcome.of(run), expected, job.model.state_dict())
        record_property(f"run {number}", str(difference))
        difference.assert_small()
