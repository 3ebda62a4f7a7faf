"""A built-in run that release 0.2.0 was stopped in, after its folder has been moved."""

import json
import shutil

import pytest

from tests.end_to_end.stored.comparing import assert_same_weights, move_here

RESUME = ("train", "job.yaml", "--allow-change=data.train", "--allow-change=model.vocab")


def eval_losses(folder):
    lines = map(json.loads, (folder / "evaluations.jsonl").read_text().splitlines())
    return {line["step"]: line["loss"] for line in lines}


def test_it_ends_as_it_would_have(shoal):
    expected = move_here("stopped-built-in", shoal.folder)
    run = shoal.run()
    assert "resuming from the checkpoint of step 43" in shoal.start(*RESUME).wait()
    assert run.steps() == list(range(1, 81))
    assert run.json("summary.json")["best_step"] == 80
    assert eval_losses(run.path) == pytest.approx(eval_losses(expected), rel=1e-4)
    assert_same_weights(
        run.path / "model/model.safetensors",
        expected / "model.safetensors",
        earlier=run.path / "checkpoints/step-43/weights.safetensors",
    )


@pytest.mark.parametrize("also_lost", [[], ["evaluations.jsonl"]])
def test_the_loss_of_its_best_model_is_noticed(shoal, also_lost):
    move_here("stopped-built-in", shoal.folder)
    shutil.rmtree(shoal.run().path / "best")
    for name in also_lost:
        (shoal.run().path / name).unlink()
    assert "is lost or damaged" in shoal.start(*RESUME).wait(2)
