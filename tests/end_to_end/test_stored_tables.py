"""The stored checkpoints of formats 2 and 3, whose job is in stored/format-2/train.py."""

import array
import hashlib
import shutil

from tests.end_to_end.stored.comparing import STORED, move_here
from tests.harness import read_tensors


def test_it_exports_the_rows_that_were_admitted_and_have_not_expired(shoal):
    move_here("format-2", shoal.folder)
    assert "exported step 5" in shoal.start("export", "run", "--output", "stored").wait()
    path = shoal.folder / "stored/model.safetensors"
    tensors = read_tensors(path)
    # The rows of -7 and 100 have expired, and 11, 12 and 14 have been seen only once.
    assert list(array.array("q", tensors["items.ids"])) == [-(2**62), 5, 13, 2**40]
    assert len(tensors["items.weight"]) == 4 * 2 * 4
    assert len(tensors["kinds.weight"]) == 16 * 2 * 4
    assert list(array.array("f", tensors["bias"])) == [-0.625, 0.625]
    assert hashlib.sha256(path.read_bytes()).hexdigest()[:16] == "d85a11da96e66dcf"


def test_format_3_exports_what_the_job_did(shoal):
    shutil.copytree(STORED / "format-3", shoal.run().path / "checkpoints/step-8")
    assert "exported step 8" in shoal.start("export", "run", "--output", "stored").wait()
    expected = (STORED / "format-2/uninterrupted/model.safetensors").read_bytes()
    assert (shoal.folder / "stored/model.safetensors").read_bytes() == expected
