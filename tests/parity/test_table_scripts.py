"""What scripts may do with tables and with the pending results of their lookups."""

import copy
import io
import json
import pickle
import threading

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tests.scripts.in_process import OwnJob, package_module, plain_result


@pytest.fixture
def package(programs):
    return package_module(programs)


@pytest.fixture
def calls(programs, monkeypatch):
    """Each call of the client, as its method and its answer. One that only waited is left out."""
    client, made = package_module(programs, "shoal._native").Client, []
    call = client.call

    def noting(self, method, **request):
        answer = call(self, method, **request)
        if answer != {"waiting": True}:
            made.append((method, answer))
        return answer

    monkeypatch.setattr(client, "call", noting)
    return made


def assert_near(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-5)


def assert_same_bits(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)


def sparse_model(rows=8, width=3, **options):
    torch.manual_seed(0)
    return nn.ModuleDict({"table": nn.Embedding(rows, width, sparse=True, **options)})


def through_a_file(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=not isinstance(value, nn.Module))


def test_many_tables_take_one_round_trip(shoal, package, calls):
    tables = nn.ModuleList(package.Embedding(1000, 4) for _ in range(26))
    model = nn.ModuleDict({"tables": tables, "narrow": nn.Linear(4, 2)})
    after_each = [
        lambda rows, ids: rows,
        lambda rows, ids: rows.sum(1).unsqueeze(1).double(),
        lambda rows, ids: (rows * (ids > 0).unsqueeze(-1)).mean(1) * 0.5,
        lambda rows, ids: functional.dropout(rows, 0.1).flatten(1),
        lambda rows, ids: model.narrow(rows).relu()[:, 0],
        lambda rows, ids: functional.normalize(rows, dim=-1).transpose(1, 2).reshape(2, -1),
    ]

    def forward(first_id, after):
        ids = torch.arange(first_id, first_id + 6).view(2, 3)
        calls.clear()
        result = torch.stack([after(table(ids), ids) for table in tables]).square().sum()
        assert [(method, answer["pulls"]) for method, answer in calls] == [("look_up", 1)]
        return result

    def evaluate(model):
        with torch.inference_mode():
            return {"sum": sum(forward(10 * n, after) for n, after in enumerate(after_each))}

    job = OwnJob(shoal, "cluster.servers=2", "train.eval_every_steps=6")
    with job.join(model, evaluate=evaluate) as joined:
        for batch in joined:
            joined.backward(forward(10 * batch.indices[0], after_each[batch.step - 1]), count=2)
            assert [method for method, _ in calls] == ["look_up", "add_row_gradients"]
    job.exported()


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        return torch.from_numpy(values.detach().numpy() * 2)

    @staticmethod
    def backward(context, gradient):
        return gradient * 2


def overwritten(table, ids):
    ids, mask = ids.clone(), torch.ones(3)
    rows = table(ids + 0) + mask + table(ids).detach()
    ids.zero_()
    mask.zero_()
    return rows


def in_place(table, ids):
    rows = table(ids)
    view = rows.view(-1)[1:]
    view.mul_(3)
    rows.unsqueeze_(0)
    rows += 1
    return rows.relu_() + view.sum()


def assigned_as_data(table, ids):
    holder = torch.zeros(3)
    holder.data = table(ids).mean(0)
    return table(ids) * holder


def read_outside_pytorch(table, ids):
    copies = [
        torch.tensor(table(ids).tolist()),
        torch.from_dlpack(table(ids).detach()),
        pickle.loads(pickle.dumps(table(ids).detach())),
        copy.deepcopy(table(ids).detach()),
        through_a_file(table(ids).detach()),
        torch.tensor(json.loads(f"{table(ids).sum():.4f}")).round(decimals=1),
    ]
    return table(ids) * sum(copies) / 10


def with_autocast(table, ids):
    plain = table(ids) @ torch.eye(3)
    with torch.autocast("cpu", torch.bfloat16):
        narrow = table(ids).round() @ torch.eye(3)
        assert narrow.dtype == torch.bfloat16
        assert narrow.isfinite().all()
    return plain + narrow


def with_inference_mode(table, ids):
    rows = table(ids) * 2
    with torch.inference_mode():
        largest = (table(ids) + 1).max().item()
    return rows * largest / 4


def with_other_gradients(table, ids):
    """The first two passes must leave nothing in the step."""
    rows = table(ids)
    (direction,) = torch.autograd.grad(rows.square().sum(), rows)
    (of_weight,) = torch.autograd.grad(table(ids).square().sum(), table.weight)
    return table(ids) + 0.1 * direction + 0.1 * of_weight.to_dense()[ids]


def in_a_thread(table, ids):
    found = []
    threads = [threading.Thread(target=lambda: found.append(table(ids) + 0)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sum(found) / 3


def written_after_a_later_lookup(table, ids):
    first = table(ids)
    first += table(ids.flip(0))
    skip = first + table(ids)
    first.relu_()
    return skip * first


def checkpointed(reentrant):
    def run(table, ids):
        scale = torch.ones((), requires_grad=True)
        return checkpoint(lambda x: (table(ids) * x).sin(), scale, use_reentrant=reentrant)

    return run


def scripted(rows: torch.Tensor, weight: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return rows.sin() + functional.embedding(ids, weight, sparse=True).cos()


USES = {
    "overwritten": overwritten,
    "in_place": in_place,
    "written_later": written_after_a_later_lookup,
    "assigned_as_data": assigned_as_data,
    "read_outside_pytorch": read_outside_pytorch,
    "autocast": with_autocast,
    "inference_mode": with_inference_mode,
    "other_gradients": with_other_gradients,
    "threads": in_a_thread,
    "reentrant": checkpointed(reentrant=True),
    "not_reentrant": checkpointed(reentrant=False),
    "function": lambda table, ids: Doubling.apply(table(ids)),
    "script": lambda table, ids: torch.jit.script(scripted)(table(ids), table.weight, ids),
    "indexed": lambda table, ids: table.weight[-ids] + table.weight.index_select(0, ids),
    "whole": lambda table, ids: table(ids) @ table.weight.T / 3 + table.weight[2].sum(),
    "mixed": lambda table, ids: table(ids[:1]) * table.weight / 3,
    "strided": lambda table, ids: (torch.ones(1).expand(3, 2) * table(ids).T).contiguous().view(6),
    "unused": lambda table, ids: (table(ids + 0), table(ids))[1],
}


def test_pending_results_and_weights_act_as_pytorchs(shoal):
    def make():
        torch.manual_seed(0)
        model = nn.ModuleDict({name: nn.Embedding(8, 3, sparse=True) for name in [*USES, "hook"]})
        model["hook"].weight.register_hook(lambda gradient: gradient * 3)
        uses = USES | {"hook": lambda table, ids: table(ids)}

        def loss(indices, step):
            ids = torch.tensor(indices)
            return sum(use(model[name], ids).square().sum() for name, use in uses.items()) / 10

        return model, loss

    model, loss = make()
    kept = []

    def keeping_loss(indices, step):
        result = loss(indices, step)
        kept.append(model["unused"](torch.arange(8)).detach())
        return result

    ours = OwnJob(shoal, "cluster.servers=2").train(model, keeping_loss)
    assert_near(ours, plain_result(*make()))
    assert_same_bits(kept[0], make()[0]["unused"].weight.detach())


def test_a_compiled_model_trains_with_one_round_trip(shoal, calls):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.tables = nn.ModuleList(nn.Embedding(8, 3, sparse=True) for _ in range(3))
            self.head = nn.Linear(9, 1)

        def forward(self, ids):
            return self.head(torch.cat([table(ids) for table in self.tables], 1).tanh())

    def loss_of(model):
        return lambda indices, step: model(torch.tensor(indices)).square().sum()

    model, peer = torch.compile(Model(), backend="aot_eager"), Model()
    assert_near(OwnJob(shoal).train(model, loss_of(model)), plain_result(peer, loss_of(peer)))
    assert [method for method, _ in calls].count("look_up") == 12


def test_a_script_for_dense_embeddings_keeps_working(shoal, caplog):
    class Scaled(nn.Embedding):
        def forward(self, ids):
            return super().forward(ids) * self.weight.size(1) ** -0.5

    torch.manual_seed(0)
    scaled, narrow = Scaled(8, 4, sparse=True), nn.Embedding(8, 4, sparse=True).bfloat16()
    dense = {
        "tied": nn.Embedding(8, 4, sparse=True),
        "limited": nn.Embedding(8, 4, sparse=True, max_norm=100),
        "computed": nn.Embedding(8, 4, sparse=True),
        "scripted": torch.jit.script(nn.Embedding(8, 4, sparse=True)),
    }
    model = nn.ModuleDict({"scaled": scaled, "narrow": narrow, "head": nn.Linear(4, 8), **dense})
    model.head.weight = model.tied.weight
    nn.utils.parametrize.register_parametrization(model.computed, "weight", nn.Identity())
    model["huge"] = nn.Embedding(2**20, 4, padding_idx=3, sparse=True, device="meta")
    weight, initial, hooked = scaled.weight, scaled.weight.detach().clone(), []
    old_graph, own_memory = weight.T.sum(), StorageWeakRef(weight.untyped_storage())
    scaled.register_forward_hook(lambda module, ids, rows: hooked.append(rows.shape))
    parameters = list(model.parameters())

    def evaluate(model):
        rows = scaled(torch.arange(8)) * 2
        small = nn.ModuleDict({"scaled": scaled, "narrow": narrow})
        state = small.state_dict()
        for copied in [
            through_a_file(state),
            copy.deepcopy(state),
            copy.deepcopy(small).state_dict(),
            safetensors.torch.load(safetensors.torch.save(state)),
        ]:
            assert_same_bits(copied["scaled.weight"], rows)
            assert_same_bits(copied["narrow.weight"], narrow(torch.arange(8)))
        assert_same_bits(torch.tensor(weight.detach().cpu().numpy()), rows)
        scaled.requires_grad_(False)
        return {}

    job = OwnJob(shoal)
    with job.join(model, evaluate=evaluate) as joined:
        assert_same_bits(scaled(torch.arange(8)) * 2, initial)
        for batch in joined:
            ids = torch.tensor(batch.indices)
            assert list(map(id, model.parameters())) == list(map(id, parameters))
            assert isinstance(weight, nn.Parameter)
            assert own_memory.expired()
            assert (weight.shape, weight.requires_grad, weight.is_cpu) == ((8, 4), True, True)
            assert all(
                type(each) is nn.Parameter for m in dense.values() for each in m.parameters()
            )
            model.zero_grad()
            model.to("cpu")
            narrow.float().bfloat16()
            assert narrow(ids).dtype == torch.bfloat16
            rows = sum(module(ids) for module in [scaled, narrow, model.huge, *dense.values()])
            joined.backward(model.head(rows).square().sum() / 100, count=2)
            assert weight.grad is None
    exported = job.exported()
    assert old_graph.item() == pytest.approx(initial.sum().item())
    assert (2, 4) in hooked
    assert caplog.text.count("stays a dense tensor") == 3
    assert type(weight) is nn.Parameter
    assert scaled.weight is weight
    assert not torch.equal(weight, initial)
    assert exported["huge.weight"].std().item() == pytest.approx(1, abs=0.01)
    assert not exported["huge.weight"][3].any()
    rounded = exported | {"narrow.weight": exported["narrow.weight"].bfloat16()}
    assert_same_bits(dict(through_a_file(model.state_dict())), rounded)
    weight.data.zero_()
    assert_same_bits(job.exported(), exported)


def test_what_would_be_lost_or_wrong_is_refused_by_name(shoal, package):
    model = sparse_model()
    model["any"], model["large"] = package.Embedding(None, 3), package.EmbeddingBag(2**25, 3)
    table, weight, outsider = model.table, model.table.weight, package.Embedding(8, 3)
    ids = torch.arange(2)
    write = "writes into table table.weight"
    faults = [
        (write, lambda: weight.data.mul_(2)),
        (write, lambda: weight.data[0].zero_()),
        (write, lambda: weight.detach().T.__setitem__(0, 1)),
        (write, lambda: nn.init.normal_(weight)),
        (write, lambda: setattr(weight, "data", torch.zeros(8, 3))),
        (write, lambda: torch.add(torch.ones(8, 3), 1, out=weight.data)),
        (write, lambda: functional.embedding(ids, weight, max_norm=0.1)),
        ("table.weight has no memory", lambda: setattr(torch.ones(8, 3), "data", weight.data)),
        ("any.weight takes any ids", lambda: model.any.weight.sum()),
        ("any.weight takes any ids", lambda: through_a_file(model.any.state_dict())),
        ("large.weight has 100,663,296 values", lambda: model.large.weight.norm()),
        ("large.weight is in a job", lambda: model.large.load_state_dict({"weight": ids})),
        ("not in the model at shoal.join", lambda: outsider(ids)),
        ("table.weight.* 8", lambda: table(torch.tensor([1, 8])).tolist()),
        ("table.weight.* -1", lambda: table(torch.tensor([-1])).tolist()),
        ("large.weight.*offset", lambda: model.large(ids, torch.tensor([0, 3])).tolist()),
    ]
    job = OwnJob(shoal, "train.max_steps=1")
    with job.join(model) as joined:
        for batch in joined:
            for message, fault in faults:
                with pytest.raises(package.Refusal, match=message):
                    fault()
            with pytest.raises(ValueError, match="read-only"):
                weight.detach().numpy()[0] = 0
            failed = table(torch.tensor([99]))
            for _ in range(2):
                with pytest.raises(package.Error, match="99"):
                    failed.tolist()
            with torch.no_grad():
                assert outsider(ids).shape == (2, 3)
            joined.backward(table(ids).sum(), count=len(batch.indices))
    assert_near(table(ids), sparse_model().table(ids) - 0.1 * 2 / 4)


def own_backward(model, ids, earlier):
    model.table(ids).sum().backward()
    return model.table(ids)


def unfrozen(model, ids, earlier):
    return model.frozen.requires_grad_(True)(ids)


def from_an_earlier_batch(model, ids, earlier):
    earlier.append(model.table(ids))
    return earlier[0]


def replaced(model, ids, earlier):
    model.frozen.weight = nn.Parameter(torch.zeros(8, 3), requires_grad=False)
    return model.table(ids)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (own_backward, "table.weight has a gradient already"),
        (unfrozen, "frozen.weight was frozen at shoal.join"),
        (from_an_earlier_batch, "table table.weight from outside this batch"),
        (replaced, "frozen.weight was replaced"),
    ],
)
def test_a_gradient_that_would_be_lost_ends_the_job(shoal, package, rows, message):
    model, earlier = sparse_model(), []
    model["frozen"] = nn.Embedding(8, 3, sparse=True).requires_grad_(False)
    job = OwnJob(shoal)

    def loss(indices, step):
        return rows(model, torch.tensor(indices), earlier).sum()

    assert message in job.refusal(model, loss)
    with pytest.raises(package.Refusal, match="loop did not finish"):
        model.table(torch.arange(2))
    with pytest.raises(package.Refusal, match="left its rows with the servers"):
        job.join(model)


@pytest.mark.parametrize("loaders", [0, 1])
def test_load_cannot_look_rows_up(shoal, loaders):
    model = sparse_model()

    def load(indices):
        return model.table(torch.tensor(indices)).tolist()

    message = OwnJob(shoal).refusal(model, None, load=load, loaders=loaders)
    assert "let `load` return the ids" in message


def test_tables_work_without_a_job(package):
    torch.manual_seed(0)
    ids, weights = torch.randint(20, (6, 5)), torch.rand(6, 5, requires_grad=True)
    table = package.EmbeddingBag(20, 7, "sum", padding_idx=-1, init_std=2)
    peer = nn.EmbeddingBag.from_pretrained(
        table.weight.detach().clone(), freeze=False, mode="sum", padding_idx=19
    )
    assert peer.weight[:19].std().item() == pytest.approx(2, rel=0.2)
    assert (ids == 19).any()
    ours, expected = (
        torch.autograd.grad(module(ids, None, weights).sin().sum(), [module.weight, weights])
        for module in (table, peer)
    )
    assert_near([ours[0].to_dense(), ours[1]], list(expected))

    nested = torch.nested.nested_tensor([ids[0], ids[1, :2]], layout=torch.jagged)
    assert_near(table(nested), peer(ids.view(-1)[:7], torch.tensor([0, 5])))

    table.seed = 1  # Reading all rows has not tied them to the first seed, but a write does.
    assert not torch.equal(table(ids), peer(ids))
    nn.init.ones_(table.weight)
    table.seed = 2
    for copied in (table, copy.deepcopy(table), through_a_file(table)):
        assert copied(torch.tensor([[1, 2, 19]])).tolist() == [[2] * 7]
    assert table.half()(ids).dtype == torch.float16

    with torch.device("meta"):
        huge = package.Embedding(2**40, 64)
    assert huge.to_empty(device="cpu").double()(ids << 35).shape == (6, 5, 64)
    assert repr(huge) == "Embedding(1099511627776, 64)"
    assert huge.weight.numel() == 2**46


def test_bad_arguments_and_rows_are_refused(package):
    table, bag, ids = package.Embedding(None, 2), package.EmbeddingBag(5, 2), torch.arange(3)
    rows = torch.zeros(3, 2)
    faults = [
        ("mode must be", lambda: package.EmbeddingBag(5, 2, mode="max")),
        ("need num_embeddings=None", lambda: package.Embedding(5, 2, min_count=2)),
        ("padding_idx must be from -5 to 4", lambda: package.Embedding(5, 2, padding_idx=5)),
        ("embedding_dim must be", lambda: package.Embedding(5, 0)),
        ("init_std must be", lambda: package.Embedding(5, 2, init_std=float("nan"))),
        ("ids must be int64 or int32", lambda: table(ids.float())),
        ("1-D ids with offsets", lambda: bag(ids)),
        ("need mode='sum'", lambda: bag(ids[None], per_sample_weights=torch.ones(1, 3))),
        ("table weight.* 5", lambda: bag(ids[None] + 3)),
        ("ids do not rise", lambda: table.load_state_dict({"weight": rows, "ids": -ids})),
        ("Missing.*ids", lambda: table.load_state_dict({"weight": rows})),
        ("Unexpected.*ids", lambda: bag.load_state_dict({"weight": torch.ones(5, 2), "ids": ids})),
        (r"\[3, 2\] rather than \[5, 2\]", lambda: bag.load_state_dict({"weight": rows})),
        ("cannot be traced", lambda: torch.jit.trace(table, ids)),
    ]
    for message, fault in faults:
        with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
            fault()
