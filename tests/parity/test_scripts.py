"""Models that train through the Python package, against plain PyTorch on the same batches."""

import signal
import sys

import pytest
import torch
from safetensors.torch import load_file

from tests.parity.outcome import LOSS_TOLERANCE, WEIGHT_CHANGE_TOLERANCE
from tests.scripts import peer
from tests.scripts.job import CONFIG, SCRIPT
from tests.scripts.subjects import SUBJECTS

# Batch norm then sees what it sees in a plain loop.
WHOLE_STEPS = "train.micro_batch_size=24"


def train(shoal, subject, *overrides, workers=1, deaths=(), name="run"):
    script = [sys.executable, SCRIPT, subject, f"--together={workers}", "--die-at", *deaths]
    config = shoal.write_config(CONFIG)

    def covers(run):
        stale_if_async = run.had_a_stale_step() or "cluster.mode=async" not in overrides
        return (workers == 1 or run.shared_a_step()) and stale_if_async

    words = [f"cluster.workers={workers}", *overrides, "--", *script]
    run = shoal.train_until(covers, config, *words, name=name)
    assert run.steps() == list(range(1, 22))
    assert len(list(run.path.glob("notes/*.death"))) == len(deaths)
    return run


def exported(run):
    return load_file(run.path / "model/model.safetensors")


def assert_scripts_end_with_the_export(run, subject):
    (main,) = run.path.glob("notes/*.main")
    for path in [main, *run.path.glob("notes/*.other")]:
        torch.testing.assert_close(dict(torch.load(path)), exported(run), rtol=0, atol=0)
    SUBJECTS[subject]().model.load_state_dict(exported(run), strict=True)


@pytest.mark.parametrize(("workers", "deaths"), [(1, [8]), (3, [5, 10, 15])])
def test_gpt2_with_kills(shoal, workers, deaths, record_property):
    run = train(shoal, "gpt2", workers=workers, deaths=deaths)
    difference = peer.difference(run, "gpt2")
    record_property("difference", difference)
    difference.assert_small()
    peer.difference(run, "gpt2", no_decay=["*.bias"]).assert_noticed()
    assert_scripts_end_with_the_export(run, "gpt2")


@pytest.mark.parametrize("changes", [{}, {"type": "sgd", "momentum": 0.9}], ids=["adamw", "sgd"])
def test_buffers_and_frozen_and_unused_parameters(shoal, changes, record_property):
    settings = [f"optimizer.{key}={value}" for key, value in changes.items()]
    run = train(shoal, "medley", WHOLE_STEPS, *settings)
    difference = peer.difference(run, "medley", **changes)
    record_property("difference", difference)
    difference.assert_small()
    assert_scripts_end_with_the_export(run, "medley")
    weights, initial = exported(run), SUBJECTS["medley"]().model.state_dict()
    assert weights["norm.num_batches_tracked"].item() == 21
    for name in ["frozen.weight", "never.weight", "allowed", "mask"]:
        torch.testing.assert_close(weights[name], initial[name], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("precision", "dtype", "scale"), [("bf16", torch.bfloat16, 1), ("fp16", torch.float16, 64)]
)
def test_autocast(shoal, precision, dtype, scale, record_property):
    settings = [f"train.precision={precision}"]
    if precision == "fp16":
        settings.append(f"train.loss_scale={scale}")
    run = train(shoal, "medley", WHOLE_STEPS, *settings)
    difference = peer.difference(run, "medley", dtype, scale)
    without = peer.difference(run, "medley")
    record_property("difference", difference)
    record_property("from fp32", without)
    assert difference.loss <= LOSS_TOLERANCE
    assert difference.weight_change <= WEIGHT_CHANGE_TOLERANCE
    # The last bit of an fp32 weight can move a 16-bit gradient to its neighbour.
    assert difference.grad_norm <= torch.finfo(dtype).eps
    assert 3 * difference.weight_change < without.weight_change


def test_a_deterministic_job_has_the_same_bits_after_any_kills(shoal):
    calm = train(shoal, "medley", "train.deterministic=true", name="calm")
    run = train(shoal, "medley", "train.deterministic=true", workers=3, deaths=[4, 9])
    torch.testing.assert_close(exported(run), exported(calm), rtol=0, atol=0)
    assert run.losses() == calm.losses()
    assert exported(run)["norm.num_batches_tracked"].item() == 21


def test_async_uses_each_sample_once_and_learns(shoal):
    run = train(shoal, "medley", "cluster.mode=async", "optimizer.lr=0.03", workers=3)
    assert len(peer.noted_steps(run)) == 21
    assert run.losses()[-1] < 0.8 * run.losses()[0]
    assert_scripts_end_with_the_export(run, "medley")


def test_a_stopped_job_resumes_to_the_same_result(shoal, record_property):
    job = ["train", shoal.write_config(CONFIG), WHOLE_STEPS]
    script, run = ["--", sys.executable, SCRIPT, "medley"], shoal.run()
    # Nothing replaces a worker that is started by hand, so the job cannot finish before its stop.
    first = shoal.start(*job, "cluster.workers=0")
    shoal.start("worker", "--join", run, *script, "--die-at", 7).wait(-signal.SIGKILL)
    first.stop()
    assert run.checkpoints() == [6]
    shoal.start(*job, *script).wait()
    difference = peer.difference(run, "medley")
    record_property("difference", difference)
    difference.assert_small()
    shoal.start("export", run, "--output", "again").wait()
    again = load_file(shoal.folder / "again/model.safetensors")
    torch.testing.assert_close(again, exported(run), rtol=0, atol=0)
