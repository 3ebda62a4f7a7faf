"""How `train` ends, and what it shows, when a script fails, hangs, leaves or is stopped."""

import sys
import textwrap

import pytest

from tests.harness import is_alive

SCRIPT = """\
import os, subprocess, time
from pathlib import Path
import torch, shoal
Path(f"{{os.getpid()}}.pid").touch()
torch.manual_seed(0)
model, x = torch.nn.Linear(3, 2), torch.randn(16, 3)
with shoal.join(model, 16) as job:
    for batch in job:
        loss = model(x[batch.indices]).square().sum()
        if batch.step == 3:
{}
        job.backward(loss, count=len(batch.indices))
print("after the loop")
"""


@pytest.fixture
def train(shoal):
    """Starts a script that runs `body` in its third step, and checks that no process is left."""

    def start(body, *overrides):
        (shoal.folder / "t.py").write_text(SCRIPT.format(textwrap.indent(body, " " * 12)))
        steps = {"global_batch_size": 8, "micro_batch_size": 4, "max_steps": 6}
        config = {"output_dir": "run", "model": {"type": "external"}, "train": steps}
        job = [shoal.write_config(config), *overrides]
        return shoal.start("train", *job, "--", sys.executable, "t.py")

    yield start
    assert not [path for path in shoal.folder.glob("*.pid") if is_alive(int(path.stem))]


def test_a_bug_in_the_loop_gives_one_traceback(shoal, train):
    output = train("1 / 0", "cluster.max_lease_failures=2").wait(1)
    assert output.count("Traceback") == 1
    assert (shoal.run().path / "logs/worker-0.log").read_text().count("Traceback") == 2


def test_a_refusal_ends_the_job_with_status_2(train):
    output = train("loss = model(x).mean()", "cluster.workers=2").wait(2)
    assert output.count("Traceback") <= 1
    # The workers' own lines may come before or after the job's.
    (verdict,) = (line for line in output.splitlines() if line.startswith("error: "))
    assert "mean" in verdict


@pytest.mark.parametrize("body", ["break", "raise SystemExit(0)", "os._exit(0)"])
def test_leaving_the_loop_ends_the_job_with_a_checkpoint(shoal, train, body):
    assert "job.stop()" in train(body).wait(1)
    assert shoal.run().checkpoints() == [2]


def test_a_stuck_worker_is_replaced_and_its_children_end(shoal, train):
    body = textwrap.dedent("""\
        if not Path("hung").exists():
            Path("hung").touch()
            Path(f"{subprocess.Popen(['sleep', '1000']).pid}.pid").touch()
            time.sleep(1000)""")
    assert train(body, "cluster.stuck_timeout_s=3").wait().count("after the loop") == 1
    assert shoal.run().steps() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("flags", "status"), [([], 3), (["--finish"], 0)])
def test_only_a_finished_script_goes_on_after_its_loop(shoal, train, flags, status):
    job = train("pass", "train.max_steps=1000000")
    shoal.run().wait_for_progress()
    shoal.start("stop", shoal.run(), *flags).wait()
    output = job.wait(status)
    assert ("after the loop" in output) == (shoal.run().path / "model").exists() == bool(flags)
    assert "Traceback" not in output
