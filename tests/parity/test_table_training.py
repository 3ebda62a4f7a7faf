"""Tables that train on the servers, against PyTorch's sparse optimizers on the same batches."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from tests.harness import DEADLINE_S
from tests.parity.lazy_cuda import LazyCuda
from tests.scripts.forked import FORK, ForkedWorkers
from tests.scripts.in_process import CONFIG, SAMPLES, OwnJob, package_module
from tests.scripts.table_peer import OPTIMIZERS, clip, train_plainly

TOLERANCE = 1e-5
CLICKS = 480
HUNDRED_STEPS = CONFIG | {"train": {"global_batch_size": 24, "micro_batch_size": 8, "epochs": 5}}


@pytest.fixture
def package(programs):
    return package_module(programs)


def assert_near(ours, expected):
    torch.testing.assert_close(dict(ours), dict(expected), rtol=0, atol=TOLERANCE)


def assert_same_bits(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)


class Recommender(nn.Module):
    """Has rows that are used often, seldom and never, and a table that sits out most steps."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.users = nn.Embedding(400, 8, sparse=True)
        self.tags = nn.EmbeddingBag(300, 5, mode="mean", padding_idx=0, sparse=True)
        self.words = nn.EmbeddingBag(200, 19, mode="sum", sparse=True)
        self.seldom = nn.Embedding(50, 1, sparse=True)
        self.places = nn.Parameter(torch.rand(3))
        self.head = nn.Linear(32, 1)
        self.ids = (torch.rand(CLICKS, 9) ** 3 * 150).long()
        self.targets = torch.randn(CLICKS, 1)

    def loss(self, indices, step):
        ids = self.ids[indices]
        weights = self.places.expand(len(ids), 3)
        parts = [
            self.users(ids[:, 0]),
            self.tags(ids[:, 1:5]),
            self.words(ids[:, 5:8], None, weights),
        ]
        scores = self.head(torch.cat(parts, 1).tanh())
        if step % 3 == 2:
            scores = scores + self.seldom(ids[:, 8] % 40)
        return (scores - self.targets[indices]).square().sum()

    def tables(self):
        return [module.weight for module in (self.users, self.tags, self.words, self.seldom)]

    def others(self):
        return [self.places, *self.head.parameters()]


def train_in_forks(job, make_model, workers):
    """No step is applied before all workers have joined. Returns the export."""
    all_joined = FORK.Barrier(workers)

    def work():
        model = make_model()
        with job.join(model, CLICKS) as joined:
            all_joined.wait(DEADLINE_S)
            for batch in joined:
                joined.backward(model.loss(batch.indices, batch.step), len(batch.indices))

    with ForkedWorkers(work, workers) as forks:
        forks.wait()
    return job.exported()


@pytest.mark.parametrize("size", [1, 3], ids=["1x1", "3x3"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_rows_follow_pytorch_for_100_steps(shoal, optimizer, size, record_property):
    settings = [f"tables.optimizer={optimizer}", "tables.lr=0.02", f"cluster.servers={size}"]
    job = OwnJob(shoal, *settings, "optimizer.lr=0.01", config=HUNDRED_STEPS)
    ours = train_in_forks(job, Recommender, size)
    assert job.run.steps() == list(range(1, 101))

    peer, initial = Recommender(), Recommender().state_dict()
    optimizers = [OPTIMIZERS[optimizer](peer.tables(), 0.02), torch.optim.SGD(peer.others(), 0.01)]
    expected = train_plainly(peer, peer.loss, optimizers, HUNDRED_STEPS, CLICKS)
    record_property("difference", max((ours[k] - expected[k]).abs().max().item() for k in ours))
    record_property("most workers in a step", max(line["workers"] for line in job.run.metrics()))
    assert_near(ours, expected)
    for name in ["users.weight", "tags.weight", "words.weight", "seldom.weight"]:
        untouched = (expected[name] == initial[name]).all(1)
        assert 0 < untouched.sum() < len(untouched)
        assert_same_bits(ours[name][untouched], initial[name][untouched])
        assert (ours[name] - initial[name]).abs().max() > 100 * TOLERANCE


def test_groups_freezing_clipping_and_the_default_optimizer(shoal):
    scaled, clamped = "{match: users.*, lr_scale: 3}", "{match: seldom.*, clamp: [-0.5, 0.5]}"
    groups = f"optimizer.groups=[{scaled}, {clamped}]"
    settings = ["optimizer.type=adamw", "optimizer.lr=0.01", "optimizer.clip_norm=1.5", groups]
    job = OwnJob(shoal, *settings, "model.freeze=[tags.weight]", "cluster.servers=2")
    model = Recommender()
    model.words.requires_grad_(False)
    ours = job.train(model, model.loss)

    peer, norms = Recommender(), []
    peer.words.requires_grad_(False)
    peer.tags.requires_grad_(False)

    class Clamp:
        def step(self):
            if (gradient := peer.seldom.weight.grad) is not None:
                rows, ids = peer.seldom.weight.data, gradient.coalesce().indices()[0]
                rows[ids] = rows[ids].clamp(-0.5, 0.5)

    tables = [{"params": peer.users.weight, "lr": 0.03}, {"params": peer.seldom.weight}]
    dense = torch.optim.AdamW(peer.others(), 0.01, weight_decay=0)
    optimizers = [torch.optim.SparseAdam(tables, 0.01), dense, Clamp()]
    expected = train_plainly(
        peer, peer.loss, optimizers, before_step=lambda: norms.append(clip(peer.parameters(), 1.5))
    )
    assert min(norms) < 1.5 < max(norms)
    assert [line["grad_norm"] for line in job.run.metrics()] == pytest.approx(norms, rel=1e-5)
    assert_near(ours, expected)
    for name in ["tags.weight", "words.weight"]:
        assert_same_bits(ours[name], expected[name])


class Traps(nn.Module):
    """Only tables. `embedding` and `bag` make the modules, of Shoal's or of PyTorch's."""

    def __init__(self, embedding, bag):
        super().__init__()
        self.padded = embedding(10, 3, padding_idx=-2)
        self.means = bag(10, 3, mode="mean", padding_idx=1)
        self.sums = bag(10, 3, mode="sum", include_last_offset=True)
        self.unused = embedding(10, 3)
        self.also_padded = self.padded
        self.twin = bag(10, 3, mode="sum", padding_idx=8)
        self.twin.weight = self.padded.weight

    def loss(self, indices, step):
        ids = torch.tensor(indices)
        only_padding = step == 2
        padded = torch.full((2, 2, 2), 8) if only_padding else (ids + step).expand(2, 2, 2) % 10
        bags = torch.tensor([1, 1, 1, *indices, 3, 3], dtype=torch.int32)
        outputs = [
            self.padded(padded),
            self.also_padded(padded[0, 0].int()),
            self.padded(ids[:0]),
            self.twin(padded[0]),
            self.means(bags, torch.tensor([0, 2, 2, 5, 7], dtype=torch.int32)),
            self.sums(ids.repeat(2), torch.tensor([0, 0, 3, 4]), torch.arange(4.0)),
        ]
        return sum((output + number).square().sum() for number, output in enumerate(outputs, 1))


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_padding_empty_bags_and_shared_and_unused_tables(shoal, package, monkeypatch, as_on_a_gpu):
    if as_on_a_gpu:
        LazyCuda(shoal.programs, monkeypatch)
    torch.manual_seed(0)
    peer = Traps(
        lambda *sizes, **options: nn.Embedding(*sizes, **options, sparse=True),
        lambda *sizes, **options: nn.EmbeddingBag(*sizes, **options, sparse=True),
    )
    peer.padded.weight.data[8] = 0.25
    model = Traps(package.Embedding, package.EmbeddingBag)
    model.load_state_dict({name: rows.clone() for name, rows in peer.state_dict().items()})
    job = OwnJob(shoal, "tables.optimizer=sparse_adam", "cluster.servers=2")
    ours = job.train(model, model.loss)
    assert_near(
        ours, train_plainly(peer, peer.loss, [torch.optim.SparseAdam(peer.parameters(), 0.1)])
    )
    assert_same_bits(ours["unused.weight"], peer.unused.weight.detach())
    assert ours["twin.weight"][8].tolist() == [0.25] * 3
    assert_same_bits(dict(model.state_dict()), ours)
    peer.load_state_dict(ours)
    torch.testing.assert_close(model.loss([1, 2], 1), peer.loss([1, 2], 1))


def test_any_ids_are_admitted_by_count_and_expire_by_steps(shoal, package):
    least, most = -(2**63), 2**63 - 1
    # With a gradient of 1 for each use and 4 samples a step, each use moves a row by -0.025.
    uses = {
        least: [1, 1, 1, 2, 3, 4, 5, 6],  # Admitted in step 1.
        most: [4, 5, 6],  # Admitted in step 6, whose gradient alone counts.
        -1: [1, 1, 1, 5],  # Expires in step 4, and is then a candidate again.
        2**32: [1, 2, 6, 6],  # Its count expires.
        2**32 + 7: [1, 1, 1, 4, 6],  # Each use comes just in time.
        7: [1, 2, 3, 4, 5, 6] * 3,  # Padding.
    }
    table = package.Embedding(None, 2, padding_idx=7, min_count=3, expire_after_steps=3)
    model = nn.ModuleDict({"goods": table})
    ids = torch.tensor(list(uses))

    def loss(indices, step):
        mine = [key for key, steps in uses.items() for use in steps if use == step]
        return table(torch.tensor(mine if indices[0] % 4 == 0 else [], dtype=torch.int64)).sum()

    def evaluate(model):
        return {"sum": table(torch.arange(100, 200).repeat(3)).sum()}

    ours = OwnJob(shoal, "seed=5", "cluster.servers=3").train(model, loss, evaluate=evaluate)
    assert ours["goods.ids"].tolist() == [least, 2**32 + 7, most]

    fresh = nn.ModuleDict({"goods": package.Embedding(None, 2, padding_idx=7)})
    fresh.load_state_dict({"goods.weight": torch.empty(0, 2), "goods.ids": ids[:0]})
    fresh["goods"].seed = table.seed
    assert table.seed == 5
    moved = (fresh["goods"](ids) - table(ids)) / 0.025
    assert_near({"moved": moved}, {"moved": torch.tensor([[8.0, 1, 0, 0, 5, 0]] * 2).T})
    assert_same_bits(dict(model.state_dict()), ours)


def test_the_best_model_is_exported_and_another_job_starts_from_it(shoal, package):
    def make():
        parts = {"known": package.Embedding(50, 4), "any": package.EmbeddingBag(None, 4, "sum")}
        model = nn.ModuleDict(parts)

        def rows(ids):
            return model["known"](ids) + model["any"](ids.view(-1, 1) * -(10**15))

        return (
            model,
            rows,
            lambda indices, step: (rows(torch.tensor(indices) + step) - 1).square().sum(),
        )

    model, rows, loss = make()
    ids, seen = torch.arange(50), []

    def evaluate(model):
        seen.append(rows(ids))
        return {"loss": abs(len(seen) - 2)}

    job = OwnJob(shoal, "train.best_metric=loss", "seed=3", "cluster.servers=2")
    exported = job.train(model, loss, evaluate=evaluate)
    assert len(seen) == 3
    assert not torch.equal(seen[1], seen[2])
    assert_same_bits(rows(ids).detach(), seen[1])
    assert exported["any.ids"].tolist() == [-(10**15) * n for n in range(11, 0, -1)]

    again, rows, loss = make()
    loaded = load_file(job.run.path / "model/model.safetensors")
    again.load_state_dict(loaded)
    assert again.state_dict()["known.weight"].data_ptr() == loaded["known.weight"].data_ptr()
    assert_same_bits(rows(ids[1:12]).detach(), seen[1][1:12])
    assert not torch.equal(rows(ids[12:]), seen[1][12:])
    again["any"].seed = 3
    assert_same_bits(rows(ids).detach(), seen[1])

    at_start = []

    def noting_loss(indices, step):
        at_start.extend([rows(ids).detach()] if step == 1 else [])
        return loss(indices, step)

    further = OwnJob(shoal, "seed=3", "cluster.servers=3").train(again, noting_loss)
    assert_same_bits(at_start[0], seen[1])
    assert set(further["any.ids"].tolist()) > set(exported["any.ids"].tolist())


def test_loss_scale_empty_counts_and_trials_treat_tables_as_tensors(shoal):
    def train(sparse):
        torch.manual_seed(0)
        model = nn.ModuleDict({"table": nn.Embedding(SAMPLES, 3, sparse=sparse)})
        model.register_buffer("seen", torch.tensor(0.0))
        job, batches = OwnJob(shoal, "train.precision=fp16", "train.loss_scale=64"), 0
        with job.join(model) as joined:
            for batch in joined:
                batches += 1
                model.table.requires_grad_(batch.step != 2)
                model.seen += len(batch.indices)
                rows = model.table(torch.tensor(batch.indices))
                loss = rows.square().sum() + torch.zeros((), requires_grad=True)
                if (batch.step, batch.position) == (3, 0):  # The loss is finite, its gradient not.
                    joined.backward(loss + (rows[0, 0] * 0).sqrt(), count=0)
                else:
                    joined.backward(loss, count=len(batch.indices))
        assert batches > 12
        return job.exported()

    assert_near(train(sparse=True), train(sparse=False))


def test_async_steps_apply_each_sample_once(shoal, package):
    class Counter(nn.Module):
        """Its gradients do not depend on its rows, so no schedule can change their sum."""

        def __init__(self):
            super().__init__()
            self.table = package.Embedding(None, 2, init_std=0)

        def loss(self, indices, step):
            return self.table(torch.tensor(indices) // 2).sum()

    settings = ["cluster.mode=async", "cluster.servers=2", "train.epochs=1", "optimizer.lr=0.75"]
    job = OwnJob(shoal, *settings, "data.shuffle=true", config=HUNDRED_STEPS)
    ours = train_in_forks(job, Counter, workers=3)
    assert ours["table.ids"].tolist() == list(range(CLICKS // 2))
    assert_near({"rows": ours["table.weight"]}, {"rows": torch.full((CLICKS // 2, 2), -1.5 / 24)})


def test_a_table_that_ends_without_a_row_is_reported(shoal, package):
    table, own = package.Embedding(None, 2, min_count=100), OwnJob(shoal)
    exported = own.train(table, lambda indices, step: table(torch.tensor(indices)).sum())
    assert exported["weight"].shape == (0, 2)
    assert "WARNING: table weight has no row" in own.process.output


def test_sample_numbers_go_beyond_32_bits(shoal, package):
    table, seen = package.Embedding(None, 1), set()

    def loss(indices, step):
        seen.update(indices)
        return table(torch.tensor(indices)).sum()

    job = OwnJob(shoal, "data.shuffle=true", "train.max_steps=5")
    assert job.train(table, loss, samples=2**62)["ids"].tolist() == sorted(seen)
    assert len(seen) == 20
    assert 2**31 < min(seen) < max(seen) < 2**62
    with pytest.raises(ValueError, match="num_samples must be from 1"):
        job.join(table, 2**62 + 1)
