"""Keeps a job's own files, above all its key, out of an upload to the Hub."""

import concurrent.futures
import contextlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers

from shoal.transformers._replacing import replaced

# What Trainer's other methods write into output_dir, beside the model.
_RESULTS = ("README.md", "*_results.json", "trainer_state.json", "runs")


def _copy(source: Path, folder: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, folder / source.name)
    else:
        shutil.copy(source, folder)


def push_without_the_run(trainer: transformers.Trainer, push: Callable[[], Any]) -> Any:
    """Trainer's `push` uploads all of output_dir, so it is given a folder of the same name."""
    if not trainer.is_world_process_zero():
        return None
    output_dir = Path(trainer.args.output_dir).absolute()
    output_dir.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as cleanup:
        scratch = tempfile.TemporaryDirectory(prefix="_upload-", dir=output_dir)
        folder = Path(cleanup.enter_context(scratch)) / output_dir.name
        folder.mkdir()
        for pattern in _RESULTS:
            for path in output_dir.glob(pattern):
                _copy(path, folder)
        # Trainer's push also leaves the model in output_dir, where scripts expect it.
        trainer.save_model(_internal_call=True)
        with replaced(trainer.args, "output_dir", str(folder)):
            result = push()
        shutil.copy(folder / "README.md", output_dir)
        if isinstance(result, concurrent.futures.Future):
            later = cleanup.pop_all()
            result.add_done_callback(lambda _: later.close())
    return result
