"""Gives transformers the masks of Shoal's dropout, which models/dropout.h defines.

transformers still decides where dropout falls and at what rate.
"""

import itertools
from unittest import mock

import numpy as np
import torch

DROPOUT_PURPOSE = 3
LOW_HALF = 0xFFFFFFFF
COLUMNS_PER_BLOCK = 8


def philox(key, counter):
    """Philox4x32-10 of four arrays that broadcast against each other."""
    a, b, c, d = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter))
    first, second = map(int, key)
    for _ in range(10):
        left, right = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b = (right >> 32) ^ b ^ first, right & LOW_HALF
        c, d = (left >> 32) ^ d ^ second, left & LOW_HALF
        first, second = (first + 0x9E3779B9) & LOW_HALF, (second + 0xBB67AE85) & LOW_HALF
    return a, b, c, d


def dropout_factors(shape, rate, key, site, samples, step):
    """`shape` is that of first tokens, of all tokens, or of attention's probabilities."""
    rows = np.arange(shape[-2] if len(shape) > 2 else 1)
    if len(shape) == 4:
        rows = (np.arange(shape[1])[:, None] << 16 | rows).flatten()
    blocks = site << 16 | np.arange(-(-shape[-1] // COLUMNS_PER_BLOCK))
    words = philox(key, (blocks, rows[:, None], np.array(samples)[:, None, None], step))
    halves = np.stack(words, -1).astype("<u4").view("<u2").reshape(len(samples), len(rows), -1)
    kept = halves[..., : shape[-1]] >= int(np.float32(rate) * 65536)
    return torch.from_numpy(kept).reshape(shape) / (1 - rate)


class WithShoalsDropout:
    """A job of jobs.py whose samples come in file order, for one call of reference.train."""

    def __init__(self, job):
        self.job, self.config, self.model, self.batches = job, job.config, job.model, job.batches
        self.model.set_attn_implementation("eager")
        self.key = philox((job.config.get("seed", 0), 0), (DROPOUT_PURPOSE, 0, 0, 0))[:2]
        self.steps = itertools.count(1)
        self.indices = itertools.cycle(range(len(job.samples)))

    def loss(self, model, batch):
        step, indices = next(self.steps), list(itertools.islice(self.indices, len(batch)))
        waiting = (indices[row] for row in self.job.order_in_passes(batch))
        sites, samples = [], []

        def dropout(x, p, training, inplace=False):
            if not sites:  # A forward pass begins.
                sites.extend(self.job.family.dropout_sites(model))
                samples[:] = itertools.islice(waiting, len(x))
            return x * dropout_factors(x.shape, p, self.key, sites.pop(0), samples, step)

        with mock.patch("torch.nn.functional.dropout", dropout):
            loss = self.job.loss(model, batch)
        assert not sites, "transformers has dropout in other places"
        assert next(waiting, None) is None
        return loss
