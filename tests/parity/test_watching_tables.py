"""What `shoal status` and Prometheus show of a job's tables."""

import sys

from tests.harness import scrape, wait_for

# Each step uses ids 0 to 39 of both tables, but no id of the first is counted often enough.
SCRIPT = r"""
import torch, shoal
rare = shoal.Embedding(None, 4, min_count=2**24)
model = torch.nn.ModuleDict({"rare": rare, 'odd"\x1b[2J\n': shoal.Embedding(100, 4)})
with shoal.join(model, 40) as job:
    for batch in job:
        ids = torch.as_tensor(batch.indices)
        loss = sum(table(ids).square().sum() for table in model.values())
        job.backward(loss, count=len(ids))
"""


def test_status_and_metrics_give_each_table_and_each_servers_share(shoal):
    (shoal.folder / "t.py").write_text(SCRIPT)
    config = shoal.write_config(
        {
            "output_dir": "run",
            "model": {"type": "external"},
            "train": {"global_batch_size": 40, "max_steps": 10**6},
            "cluster": {"servers": 2, "replicas": 2},
        }
    )
    train = shoal.start("train", config, "--metrics=0", "--", sys.executable, "t.py")
    run = shoal.run()
    run.wait_for_step(2)

    status = shoal.status(run)
    counts = {table["name"]: (table["rows"], table["candidates"]) for table in status["tables"]}
    assert counts == {"rare.weight": (0, 40), 'odd"\x1b[2J\n.weight': (40, 0)}
    shares = [server["tables"] for server in status["servers"]]
    assert all(share["rows"] > 0 for share in shares)
    for field in ("rows", "candidates", "bytes"):
        assert sum(share[field] for share in shares) == sum(t[field] for t in status["tables"]) > 0

    text = shoal.start("status", run).wait()
    assert "\x1b" not in text
    assert "table rare.weight: 0 rows and 40 candidates in " in text
    assert len([line for line in text.splitlines() if line.startswith("table ")]) == 2
    assert text.count("% of the tables") == 2

    address = run.json("cluster.json")["servers"][0]["metrics"]
    candidates = 'shoal_table_candidates{table="rare.weight"}'
    wait_for(lambda: scrape(address).get(candidates) == 40, "the tables' metrics")
    metrics = scrape(address)
    assert metrics[r'shoal_table_rows{table="odd\"\\x1b[2J\\n.weight"}'] == 40
    assert metrics['shoal_shard_table_rows{shard="1"}'] == shares[1]["rows"]
    train.stop()
