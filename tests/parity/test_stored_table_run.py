"""The job of the stored checkpoint of format 2, resumed."""

import sys

from tests.end_to_end.stored.comparing import move_here


def test_it_ends_on_two_servers_as_it_did_on_one(shoal):
    expected = (move_here("format-2", shoal.folder) / "model.safetensors").read_bytes()
    command = ("train", "job.yaml", "cluster.servers=2", "--", sys.executable, "train.py")
    assert "resuming from the checkpoint of step 5" in shoal.start(*command).wait()
    run = shoal.run()
    assert run.steps() == [6, 7, 8]
    assert (run.path / "model/model.safetensors").read_bytes() == expected
    assert [table["rows"] for table in run.json("summary.json")["tables"]] == [6, 16]

    shoal.start("export", run, "--output", "again").wait()
    assert (shoal.folder / "again/model.safetensors").read_bytes() == expected
