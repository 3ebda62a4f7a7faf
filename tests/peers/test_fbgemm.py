"""Shoal's rowwise_adagrad against FBGEMM's EXACT_ROWWISE_ADAGRAD."""

import sys

import pytest
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as ops
from safetensors.torch import load_file

from tests.peers import bags

DENSE_LR = 0.02
TABLE_LR = 0.05


@pytest.fixture(scope="module")
def fbgemm():
    """The rows of each table after training, and each step's loss."""
    model = bags.make_model()
    tables = ops.SplitTableBatchedEmbeddingBagsCodegen(
        [(*shape, ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU) for shape in bags.SHAPES],
        feature_table_map=bags.TABLE_OF_FEATURE,
        optimizer=ops.OptimType.EXACT_ROWWISE_ADAGRAD,
        learning_rate=TABLE_LR,
    )
    for rows, table in zip(tables.split_embedding_weights(), model.tables, strict=True):
        rows.copy_(table.weight.detach())
    optimizer = torch.optim.SGD(model.head.parameters(), DENSE_LR)
    losses = []
    for indices in torch.arange(bags.SAMPLES).split(bags.BATCH_SIZE):
        ids, lengths, weights = map(torch.cat, zip(*bags.bags_of(indices), strict=True))
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        loss = bags.summed_loss(model, tables(ids, offsets, weights), indices) / len(indices)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return tables.split_embedding_weights(), losses


@pytest.mark.parametrize("size", [1, 3], ids=["1x1", "3x3"])
def test_rows_follow_fbgemm_for_100_steps(shoal, fbgemm, size):
    dense = {"type": "sgd", "lr": DENSE_LR, "weight_decay": 0, "clip_norm": 0}
    config = {
        "model": {"type": "external"},
        "data": {"shuffle": False},
        "train": {"global_batch_size": bags.BATCH_SIZE, "micro_batch_size": 4, "epochs": 1},
        "optimizer": dense | {"schedule": "constant"},
        "tables": {"optimizer": "rowwise_adagrad", "lr": TABLE_LR},
        "cluster": {"servers": size, "workers": size, "device": "cpu"},
    }
    run = shoal.train(shoal.write_config(config), "--", sys.executable, "-B", bags.__file__)
    expected_rows, expected_losses = fbgemm
    assert run.losses() == pytest.approx(expected_losses, rel=1e-5)
    export = load_file(run.path / "model/model.safetensors")
    for number, table in enumerate(bags.make_model().tables):
        rows, initial = export[f"tables.{number}.weight"], table.weight.detach()
        difference = (rows - expected_rows[number]).abs().max()
        print(f"table {number}: the largest difference from FBGEMM is {difference:.1e}")
        assert difference <= 1e-5
        assert torch.equal(rows[1::2].view(torch.int32), initial[1::2].view(torch.int32))
        assert (rows[::2] - initial[::2]).abs().amax(1).min() > 1e-2
