"""Keeps a job's own files, above all its key, out of an upload to the Hub."""

import concurrent.futures
import contextlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers

from shoal._launching_folder import _ENTRIES_OF_RUN
from shoal.transformers._replacing import replaced

# Beside the job's own, these are the folders of `shoal eval` and `shoal predict`, earlier runs, and
# what Trainer leaves out.
_LEFT_OUT = (*_ENTRIES_OF_RUN, "*.key", ".*", "eval", "predict", "earlier-*", "_*", "checkpoint-*")


def _copy_users_files(output_dir: Path, folder: Path) -> None:
    left_out = shutil.ignore_patterns(*_LEFT_OUT)
    shutil.copytree(
        output_dir,
        folder,
        ignore=lambda parent, names: left_out(parent, names) if Path(parent) == output_dir else (),
    )


def push_without_the_run(trainer: transformers.Trainer, push: Callable[[], Any]) -> Any:
    """Trainer's `push` uploads all of output_dir, so it is given a folder of the same name."""
    if not trainer.is_world_process_zero():
        return None
    output_dir = Path(trainer.args.output_dir).absolute()
    output_dir.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as cleanup:
        scratch = tempfile.TemporaryDirectory(prefix="_upload-", dir=output_dir)
        folder = Path(cleanup.enter_context(scratch)) / output_dir.name
        _copy_users_files(output_dir, folder)
        # Trainer's push also leaves the model in output_dir, where scripts expect it.
        trainer.save_model(_internal_call=True)
        with replaced(trainer.args, "output_dir", str(folder)):
            result = push()
        shutil.copy(folder / "README.md", output_dir)
        if isinstance(result, concurrent.futures.Future):
            later = cleanup.pop_all()
            result.add_done_callback(lambda _: later.close())
    return result
