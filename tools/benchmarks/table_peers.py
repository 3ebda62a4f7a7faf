"""TorchRec's and FBGEMM's side of tables.py, which starts this file once for each rank.

The argument is a JSON object with the arguments of `main`. The packages are those of
`tools/environment torchrec`.
"""

import datetime
import functools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from support import DEADLINE_S, cores
from table_work import DENSE_LR, INIT_STD, TABLE_LR, WIDTH, Head, Samples, Work
from torch import Tensor, distributed, nn

Batch = tuple[Tensor, Tensor, Tensor]
# Trains on the next batch, and returns this rank's mean loss.
Step = Callable[[], Tensor]


def initialize(rows: Tensor) -> Tensor:
    """Repeats one block of random rows, because drawing gigabytes would take most of a run."""
    block = torch.randn(4099, WIDTH) * INIT_STD
    # A rank's tensor for a table that it does not hold is empty, and has one dimension.
    for part in rows.detach().view(-1, WIDTH).split(len(block)):
        part.copy_(block[: len(part)])
    return rows


def dense_optimizer(head: Head) -> Any:
    return torch.optim.AdamW(head.parameters(), DENSE_LR, weight_decay=0, fused=True)


def plain_step(loss_of: Callable[[Any], Tensor], head: Head, batches: Iterator[Any]) -> Step:
    """The tables need no optimizer here, because their backward pass updates them."""
    optimizer = dense_optimizer(head)

    def step() -> Tensor:
        loss = loss_of(next(batches))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def fbgemm(work: Work, batches: Iterator[Batch]) -> Step:
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as ops

    spec = (work.rows, WIDTH, ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU)
    tables = ops.SplitTableBatchedEmbeddingBagsCodegen(
        [spec] * work.tables, optimizer=ops.OptimType.EXACT_ROWWISE_ADAGRAD, learning_rate=TABLE_LR
    )
    for rows in tables.split_embedding_weights():
        initialize(rows)
    head = Head(work.tables)
    offsets = torch.arange(work.tables * work.batch_size + 1) * work.bag_size

    def loss_of(batch: Batch) -> Tensor:
        numbers, ids, labels = batch
        return head(numbers, [tables(ids.flatten().long(), offsets)], labels) / len(labels)

    return plain_step(loss_of, head, batches)


def torchrec(work: Work, batches: Iterator[Batch], pipelined: bool = False) -> Step:
    """Whole tables are dealt out to the ranks and run FBGEMM's kernels; the MLP is under DDP.

    A pipeline exchanges the ids of the next batch while it computes this one.
    """
    import torchrec
    from torch.distributed.optim import _apply_optimizer_in_backward
    from torchrec.datasets.utils import Batch as JaggedBatch
    from torchrec.distributed import planner

    names = [f"table{number}" for number in range(work.tables)]
    configs = [
        torchrec.EmbeddingBagConfig(
            work.rows, WIDTH, name, feature_names=[name], init_fn=initialize
        )
        for name in names
    ]
    tables = torchrec.EmbeddingBagCollection(configs, device=torch.device("meta"))
    _apply_optimizer_in_backward(
        torchrec.optim.RowWiseAdagrad, tables.parameters(), {"lr": TABLE_LR, "eps": 1e-8}
    )
    share = work.batch_size // distributed.get_world_size()
    lengths = torch.full([work.tables * share], work.bag_size, dtype=torch.int32)
    offsets = torch.arange(work.tables * share + 1, dtype=torch.int32) * work.bag_size

    def jagged(batch: Batch) -> JaggedBatch:
        numbers, ids, labels = batch
        # With the sizes given, TorchRec does not compute them again in every step.
        features = torchrec.KeyedJaggedTensor(
            names,
            ids.flatten(),
            lengths=lengths,
            offsets=offsets,
            stride=share,
            length_per_key=[share * work.bag_size] * work.tables,
        )
        return JaggedBatch(numbers, features, labels)

    class Model(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.tables, self.head = tables, Head(work.tables)

        def forward(self, batch: JaggedBatch) -> tuple[Tensor, Tensor]:
            rows = self.tables(batch.sparse_features).values()
            loss = self.head(batch.dense_features, [rows], batch.labels) / share
            return loss, loss.detach()

    model = Model()
    fused = planner.ParameterConstraints(sharding_types=["table_wise"], compute_kernels=["fused"])
    plan = planner.EmbeddingShardingPlanner(
        planner.Topology(distributed.get_world_size(), "cpu"),
        batch_size=share,
        constraints=dict.fromkeys(names, fused),
    ).collective_plan(model)
    cpu, inputs = torch.device("cpu"), map(jagged, batches)
    sharded = torchrec.distributed.DistributedModelParallel(model, device=cpu, plan=plan)
    if not pipelined:
        return plain_step(lambda batch: sharded(batch)[0], model.head, inputs)
    optimizer = dense_optimizer(model.head)
    pipeline = torchrec.distributed.TrainPipelineSparseDist(sharded, optimizer, cpu)
    return lambda: pipeline.progress(inputs)


PEERS: dict[str, Callable[[Work, Iterator[Batch]], Step]] = {
    "fbgemm": fbgemm,
    "torchrec": torchrec,
    "pipelined": functools.partial(torchrec, pipelined=True),
}


def main(peer: str, rank: int, ranks: int, rendezvous: str, fields: dict[str, Any]) -> None:
    work = Work(**fields)
    torch.set_num_threads(max(1, cores() // ranks))
    timeout = datetime.timedelta(seconds=DEADLINE_S)
    distributed.init_process_group("gloo", rendezvous, timeout, ranks, rank)
    samples, share = Samples(work), work.batch_size // ranks
    firsts = range(rank * share, work.samples, work.batch_size)
    step = PEERS[peer](work, (samples.batch(list(range(at, at + share))) for at in firsts))
    for _ in range(work.warm_up):
        step()
    began = time.perf_counter()
    own_losses = [step() for _ in range(work.steps)]
    seconds = time.perf_counter() - began
    losses = torch.stack(own_losses) / ranks
    distributed.all_reduce(losses)
    # The line break keeps the result apart from a library's unfinished line.
    print("\n" + json.dumps({"seconds": seconds, "losses": losses.tolist()}), flush=True)
    distributed.barrier()
    # A thread of TorchRec's process group sometimes aborts Python's ordinary exit.
    os._exit(0)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
