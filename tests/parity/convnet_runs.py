"""Jobs of the convnet in which rounding cannot flip a ReLU or a pooling choice.

After such a flip even two runs of PyTorch drift apart. Seeds are chosen by PyTorch's run alone, so
that Shoal's can be judged strictly on each.
"""

from tests.parity import reference
from tests.parity.jobs import ConvnetJob
from tests.parity.kinks import POOL_CLEARANCE, watch_pooled_relus


def clear_convnet_runs(folder, count):
    """Returns `count` pairs of a job and PyTorch's outcome of it."""
    runs = []
    for seed in range(2000):
        job = ConvnetJob(folder / f"job-{seed}", seed=seed, side=20, rows=19, batch=5)
        margins = watch_pooled_relus(job.model)
        expected = reference.train(job)
        if min(margins) >= POOL_CLEARANCE:
            runs.append((job, expected))
        if len(runs) == count:
            return runs
    raise AssertionError("too few seeds keep clear of the kinks")
