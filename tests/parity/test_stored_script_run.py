"""A script's run that release 0.2.0 was stopped in, after its folder has been moved."""

import sys

from tests.end_to_end.stored.comparing import assert_same_weights, move_here
from tests.harness import read_tensors


def test_it_ends_as_it_would_have_and_an_edited_script_trains_nothing(shoal):
    expected = move_here("stopped-script", shoal.folder)
    run = shoal.run()
    command = ("train", "job.yaml", "--", sys.executable, "train.py")
    assert "resuming from the checkpoint of step 32" in shoal.start(*command).wait()
    assert run.steps() == list(range(1, 61))
    assert_same_weights(
        run.path / "checkpoints/step-60/weights.safetensors",
        expected / "last.safetensors",
        earlier=run.path / "checkpoints/step-32/weights.safetensors",
    )
    # The best model is from before the stop, so it has the same bits on any CPU.
    best = read_tensors(expected / "model.safetensors")
    summary = run.json("summary.json")
    assert summary["best_step"] == 30
    assert read_tensors(run.path / "model/model.safetensors") == best

    script = shoal.folder / "train.py"
    script.write_text(script.read_text().replace(".item()", ".item() / 9") + "print('afterwards')")
    output = shoal.start(*command).wait()
    assert "nothing was trained" in output
    assert "afterwards" in output
    assert run.json("summary.json") == summary
    assert read_tensors(run.path / "model/model.safetensors") == best
