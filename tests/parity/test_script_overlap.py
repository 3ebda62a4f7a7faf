"""A script on a CPU computes while it pulls and pushes, and moves only the rows that it uses."""

import collections
import contextlib
import ctypes
import gc
import os
import random
import re
import threading

import pytest
import torch
from torch import nn

from tests.parity.overlap_hazards import HAZARDS, Net
from tests.scripts.forked import ForkedWorkers
from tests.scripts.in_process import OwnJob, lose_a_server, package_module

# The decay changes every weight in every step, so none that is a step old can pass for new.
LR, DECAY = 0.05, 0.5
SETTINGS = (f"optimizer.lr={LR}", f"optimizer.weight_decay={DECAY}", "optimizer.no_decay=[]")


@pytest.fixture(autouse=True)
def restore_what_deterministic_jobs_set():
    threads = torch.get_num_threads()
    yield
    torch.use_deterministic_algorithms(False)
    torch.set_num_threads(threads)


@pytest.fixture
def tiny_models_count(programs, monkeypatch):
    sizes = {
        "_shortcuts": {"_MIN_VALUES": 1, "_MIN_VALUES_PER_TENSOR": 1, "_VALUES_PER_NODE": 1},
        "_pulled_rows": {"_MIN_VALUES": 4000, "_VALUES_PER_ROUND_TRIP": 500},
        "_row_gradients": {"_MIN_VALUES": 4000},
        "_early_push": {"_MIN_RELEASED": 1},
    }
    for module, constants in sizes.items():
        for name, value in constants.items():
            monkeypatch.setattr(package_module(programs, f"shoal.{module}"), name, value)


def ranges_in(array):
    bounds = (ctypes.c_int64 * (2 * array["count"])).from_address(array["address"])
    return list(zip(bounds[::2], bounds[1::2], strict=True))


class Calls:
    """Counts what goes to the client. If `lazy`, no weight is pulled before it is awaited."""

    def __init__(self, programs, monkeypatch, lazy):
        self.counts = collections.Counter()
        self._lazy = lazy
        client = package_module(programs, "shoal._native").Client
        self._call = client.call
        monkeypatch.setattr(client, "call", lambda *call, **request: self._on(*call, **request))

    def _on(self, client, method, **request):
        self.counts[method] += 1
        for name in ("deferred", "ranges"):
            if name in request:
                values = sum(end - begin for begin, end in ranges_in(request[name]))
                self.counts[f"{method} values"] += values
        if self._lazy and method == "pull_weights":
            deferred = ranges_in(request["deferred"])
            self._due = [c for c in self._chunks if not any(b <= c[0] < e for b, e in deferred)]
            return self._send(client, method, "deferred", self._chunks)
        if self._lazy and method == "weights_ready":
            return self._pull_up_to(client, request["end"])
        answer = self._call(client, method, **request)
        if method == "offer":
            self._chunks = answer["trained_chunks"]
        return answer

    def _send(self, client, method, name, ranges):
        array = torch.tensor(ranges, dtype=torch.int64)
        self._call(client, method, **{name: {"address": array.data_ptr(), "count": len(ranges)}})

    def _pull_up_to(self, client, end):
        self._send(client, "request_weights", "ranges", [c for c in self._due if c[0] < end])
        self._due = [chunk for chunk in self._due if chunk[0] >= end]
        came = self._call(client, "await_requested_weights", patience=60)
        return end if came and self._call(client, "weights_ready", end=1, patience=60) else None


def ids_of(indices, step):
    """Has a repeated id, the padding, and other rows in each step."""
    return torch.tensor(
        [[3, index, 20 + step % 50, 20 + step % 50, 190 + index] for index in indices]
    )


def batches(steps):
    for step in range(1, steps + 1):
        for first in (0, 2):
            yield step, [(step - 1) % 2 * 4 + first + i for i in (0, 1)], first == 2


def plain_run(model, loss, steps):
    optimizer = torch.optim.SGD(model.parameters(), LR, weight_decay=DECAY)
    losses = []
    for step, indices, is_last in batches(steps):
        value = loss(indices, step)
        value.backward()
        losses.append(value.item())
        if is_last:
            for parameter in model.parameters():
                if parameter.grad is not None:
                    parameter.grad /= 4
            optimizer.step()
            optimizer.zero_grad()
    return losses, dict(model.state_dict())


def job_of(shoal, steps, *settings):
    return OwnJob(shoal, *SETTINGS, f"train.max_steps={steps}", "train.epochs=1000", *settings)


def plain_loss(model):
    return lambda indices, step: model(ids_of(indices, step))


def assert_same(exported, expected):
    torch.testing.assert_close(exported, expected, rtol=1e-4, atol=1e-6)


class Hazards:
    """Gives each hazard three steps: a plain one, one in which it begins, and one that uses it."""

    def __init__(self, model, names):
        self._model, self._names = model, names
        self._stack = contextlib.ExitStack()
        self._loss = None

    def __call__(self, indices, step):
        number, phase = divmod(step - 1, 3)
        if phase == 1 and self._loss is None:
            self._loss = self._stack.enter_context(HAZARDS[self._names[number]](self._model))
        if phase == 0 and self._loss is not None:
            self._loss = None
            self._stack.close()
            gc.collect(1)
        return 2 * (self._loss if phase == 2 else self._model)(ids_of(indices, step))


@pytest.mark.usefixtures("tiny_models_count")
@pytest.mark.parametrize(
    ("seed", "setting"), [(0, "cluster.servers=3"), (1, "cluster.transport=tcp")]
)
def test_no_hazard_reads_an_old_weight_or_loses_a_gradient(
    shoal, programs, monkeypatch, seed, setting
):
    names = random.Random(seed).sample(list(HAZARDS), len(HAZARDS))
    steps, calls = 3 * len(names) + 1, Calls(programs, monkeypatch, lazy=seed == 0)
    own, model, losses = job_of(shoal, steps, setting), Net(), []
    loss = Hazards(model, names)
    with own.join(model) as job:
        parts = job._leases._parts
        for batch in job:
            value = loss(batch.indices, batch.step)
            job.backward(value, count=2)
            losses.append(value.item())
            # Each hazard is to meet a worker that has seen none before.
            parts.shortcuts.pull._rows[0].pays = True
            parts.sums._has_nested = parts.sums.may_nest = False
    peer = Net()
    expected_losses, expected = plain_run(peer, Hazards(peer, names), steps)
    for index, (ours, theirs) in enumerate(zip(losses, expected_losses, strict=True)):
        assert ours == pytest.approx(theirs, rel=1e-4), (names[(index - 4) // 6], index)
    assert_same(own.exported(), expected)
    assert calls.counts["release"] > steps
    assert calls.counts["set_unpushed"] > steps / 2
    assert calls.counts["pull_weights values"] > steps / 2 * model.table.weight.numel()


def test_a_large_model_overlaps_its_transfers_and_moves_few_rows(
    shoal, programs, monkeypatch, capfd
):
    def large():
        return Net(rows=70_000, width=64, hidden=768)

    calls, own, model = (
        Calls(programs, monkeypatch, lazy=False),
        job_of(shoal, 4, "train.eval_every_steps=2"),
        large(),
    )
    counts, seen = calls.counts, {}
    with own.join(model, evaluate=lambda model: {"sum": model.table.weight.sum()}) as job:
        for batch in job:
            if batch.position == 0:
                counts.clear()
            job.backward(plain_loss(model)(batch.indices, batch.step), count=2)
            seen[batch.step] = counts.copy(), job._leases._parts.shortcuts.pull.guarded
    peer = large()
    expected = plain_run(peer, plain_loss(peer), 4)[1]
    assert_same(own.exported(), expected)
    assert_same(dict(model.state_dict()), expected)
    assert {type(p) for p in model.parameters()} == {nn.Parameter}
    assert {type(module._parameters) for module in model.modules()} == {dict}
    for counts, guarded in (seen[step] for step in (2, 3, 4)):
        assert counts["weights_ready"] > 0, "the first batch began before its weights were awaited"
        assert counts["release"] > 0, "a push began before job.backward returned"
        assert 0 < counts["request_weights values"] <= 10 * 64
        assert guarded == {0, 5, 6}, "the embedding and the unused layer were never read whole"
    pulled, pushed = map(
        int, re.search(r"pulled (\d+) bytes, pushed (\d+)", capfd.readouterr().err).groups()
    )
    whole = 4 * sum(parameter.numel() for parameter in model.parameters())
    # The embedding travels whole as the initial weights, in the first lease and to be evaluated.
    others = whole - 4 * model.table.weight.numel() + 2**20
    assert pulled < 3 * whole + 2 * others
    assert pushed < whole + 4 * others


def test_a_deterministic_job_keeps_its_bits(shoal, programs, monkeypatch, request):
    def train():
        model = Net()
        model.register_buffer("seen", torch.tensor(0.0))
        model.twice = nn.Embedding(400, 16)

        def loss(indices, step):
            model.seen += 1
            ids = ids_of(indices, step)
            return model(ids) + (model.twice(ids) * model.twice(ids + 1)).sum() / model.seen

        settings = ["train.deterministic=true", "optimizer.type=adamw", "cluster.servers=2"]
        return job_of(shoal, 5, *settings).train(model, loss, buffers={"seen": "sum"})

    plain = train()
    request.getfixturevalue("tiny_models_count")
    calls = Calls(programs, monkeypatch, lazy=True)
    torch.testing.assert_close(train(), plain, rtol=0, atol=0)
    assert (calls.counts["set_unpushed"], calls.counts["release"]) == (5, 0)
    assert calls.counts["pull_weights values"] > 4 * 2 * 5000


def test_a_small_model_takes_the_plain_path(shoal, programs, monkeypatch):
    calls, model = Calls(programs, monkeypatch, lazy=False), Net()
    job_of(shoal, 3).train(model, plain_loss(model))
    assert set(calls.counts) <= {"join", "offer", "next", "finish_training", "free_bytes", "leave"}


@pytest.mark.usefixtures("tiny_models_count")
@pytest.mark.parametrize("name", ["table", "last"])
def test_a_write_into_a_guarded_weight_is_refused(shoal, name):
    model, own = Net(), job_of(shoal, 5)

    def loss(indices, step):
        value = model(ids_of(indices, step))
        if (step, indices[0]) == (3, 2):
            getattr(model, name).weight.data[7] += 1
        return value

    assert f"trained parameter {name}.weight" in own.refusal(model, loss)
    assert own.run.steps() == [1, 2]


@pytest.mark.usefixtures("tiny_models_count")
def test_a_gradient_for_a_pushed_parameter_ends_the_job_before_its_step(shoal):
    """No graph shows a backward pass that begins where a saved tensor is unpacked."""
    model, own = Net(), job_of(shoal, 5)

    def unpack(tensor):
        with torch.enable_grad():
            model.last(torch.ones(32)).sum().backward()
        return tensor

    def loss(indices, step):
        values = model.table(ids_of(indices, step))
        if (step, indices[0]) == (3, 2):
            with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
                values = values.sin()
        return model.head(model.body(values))

    assert "got another gradient after its sum had been pushed" in own.refusal(model, loss)
    assert own.run.steps() == [1, 2]


@pytest.mark.usefixtures("tiny_models_count")
def test_nothing_counts_of_a_lease_that_is_lost_in_its_pull(shoal):
    model, own, steps = Net(), job_of(shoal, 4, "cluster.servers=2"), []
    with own.join(model) as job:
        for batch in job:
            steps.append(batch.step)
            if len(steps) == 5:
                lose_a_server(own.run)
                job.stop()
                job.backward(model(torch.arange(0, 400, 20)) * torch.nan, count=2)
            else:
                job.backward(plain_loss(model)(batch.indices, batch.step), count=2)
    assert steps[:6] == [1, 1, 2, 2, 3, 1]
    peer = Net()
    assert_same(own.exported(), plain_run(peer, plain_loss(peer), 4)[1])


@pytest.mark.usefixtures("tiny_models_count")
def test_others_finish_the_step_of_a_worker_that_dies_in_its_early_push(shoal, programs):
    own, client = (
        job_of(shoal, 30, "cluster.servers=2"),
        package_module(programs, "shoal._native").Client,
    )

    def work(dies):
        model, call = Net(), client.call

        def call_and_die(self, method, **request):
            answer = call(self, method, **request)
            if method == "release" and job.step == 3:
                call(self, "leave", departure="ordinary", reason="")  # This sends what is queued.
                os._exit(0)
            return answer

        if dies:
            client.call = call_and_die
        # A worker may come too late for the job.
        with contextlib.suppress(own.package.Stopped), own.join(model) as job:
            for batch in job:
                job.backward(plain_loss(model)(batch.indices, batch.step), count=2)

    with ForkedWorkers(lambda: work(dies=True), 1) as first:
        first.wait()
    assert own.run.steps() in ([], [1], [1, 2])
    with ForkedWorkers(lambda: work(dies=False), 2):
        exported = own.exported()
    peer = Net()
    assert_same(exported, plain_run(peer, plain_loss(peer), 30)[1])


@pytest.mark.usefixtures("tiny_models_count")
def test_a_model_is_whole_after_a_break_and_refuses_its_old_rows_after_a_stop(shoal, programs):
    model, own, peer = Net(), job_of(shoal, 50), Net()
    with own.join(model) as job:
        for batch in job:
            if batch.step == 4:
                break
            job.backward(plain_loss(model)(batch.indices, batch.step), count=2)
    assert_same(dict(model.state_dict()), plain_run(peer, plain_loss(peer), 3)[1])

    def stop_in_step(stopping, own):
        def loss(indices, step):
            if step >= stopping:
                raise own.package.Stopped
            return model(ids_of(indices, step))

        gc.collect()  # An exception's frames refer to the last job's parameters.
        with pytest.raises(own.package.Stopped):
            own.train(model, loss)
        with pytest.raises(own.package.Error, match="only those rows"):
            model.state_dict()

    # The model may join again a job that has its own weights, but cannot begin a new one.
    running = job_of(shoal, 50)
    stop_in_step(3, running)
    stop_in_step(6, running)
    assert "would begin from table.weight" in job_of(shoal, 50).refusal(model, plain_loss(model))
    model.load_state_dict(peer.state_dict())
    stop_in_step(3, job_of(shoal, 50))
    model.load_state_dict(peer.state_dict())
    assert_same(model.state_dict(), peer.state_dict())


@pytest.mark.usefixtures("tiny_models_count")
def test_a_thread_that_reads_between_leases_waits_for_the_next(shoal, programs, monkeypatch):
    model, own, read = Net(), job_of(shoal, 4), []
    client = package_module(programs, "shoal._native").Client
    reader, wait = (
        threading.Thread(target=lambda: read.append(model.table.weight.clone())),
        client.wait,
    )

    def wait_with_a_reader(self, method, **request):
        if method == "next" and job.step == 2 and reader.ident is None:
            reader.start()
        return wait(self, method, **request)

    with own.join(model) as job:
        monkeypatch.setattr(client, "wait", wait_with_a_reader)
        for batch in job:
            if batch.step == 3:
                reader.join()
            job.backward(plain_loss(model)(batch.indices, batch.step), count=2)
    peer = Net()
    assert_same(read, [plain_run(peer, plain_loss(peer), 2)[1]["table.weight"]])


@pytest.mark.usefixtures("tiny_models_count")
def test_code_that_is_compiled_in_the_loop_gets_the_right_weights(shoal, programs, monkeypatch):
    calls, model = Calls(programs, monkeypatch, lazy=True), Net()
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    torch.compiler.reset()

    def loss(indices, step):
        return (compiled if step >= 3 else model)(ids_of(indices, step))

    exported, peer = job_of(shoal, 5).train(model, loss), Net()
    torch.compiler.reset()
    assert_same(exported, plain_run(peer, plain_loss(peer), 5)[1])
    assert calls.counts["pull_weights values"] > 0


@pytest.mark.parametrize("seed", range(20))
def test_ranges_cover_exactly_their_rows(programs, seed):
    ranges, draw = package_module(programs, "shoal._ranges"), random.Random(seed)
    rows = sorted(draw.sample(range(30), draw.choice([0, 1, 10, 30])))
    begin, end = sorted(draw.sample(range(5, 96), 2))
    runs = ranges.ranges_of_rows(torch.tensor(rows, dtype=torch.int64), 5, 3)
    inside = {5 + 3 * row + column for row in rows for column in range(3)}

    def values(pairs):
        assert all(first < last for first, last in pairs.tolist())
        return [value for pair in pairs.tolist() for value in range(*pair)]

    assert values(ranges.within(runs, begin, end)) == sorted(inside & set(range(begin, end)))
    assert values(ranges.all_but(runs, begin, end)) == sorted(set(range(begin, end)) - inside)


def test_freed_memory_is_kept_only_while_there_is_room(programs, monkeypatch):
    module, free = package_module(programs, "shoal._heap"), [2**50]
    monkeypatch.setattr(module, "_REVIEW_EVERY_S", 0)
    with contextlib.closing(module.KeptHeap(lambda: free[0])) as heap:
        heap.review()
        tensor = torch.ones(2**24)
        less_half_of_it = module._status_bytes("VmRSS") - tensor.nbytes // 2
        del tensor
        assert module._status_bytes("VmRSS") > less_half_of_it
        free[0] = 2**20
        heap.review()
        assert module._status_bytes("VmRSS") < less_half_of_it
