"""Pre-training with LAMB, and fine-tuning its export with frozen layers."""

import os
import random
import re
import signal

import pytest

from tests.harness import ENDLESS, WORDS, read_tensors

LOWER_LAYERS = "model.freeze=[bert.embeddings.*, bert.encoder.layer.0.*]"


def pretraining_job(shoal):
    """Each document repeats one of a few words, which a model soon learns."""
    generator = random.Random(1)
    documents = [f"{generator.choice(WORDS[:12])} " * generator.randint(5, 90) for _ in range(150)]
    (shoal.folder / "corpus.txt").write_text("\n\n".join(documents))
    data = ("data.train=corpus.txt", "data.eval=", "data.eval_fraction=0.1", "data.text=")
    optimizer = ("optimizer.type=lamb", "optimizer.lr=0.02", "optimizer.schedule=constant")
    return (shoal.text_job(), "task=pretraining", "data.cache_dir=cache", *data, *optimizer)


@pytest.mark.parametrize("next_sentence", [False, True])
def test_kills_and_a_resume_change_no_bit(shoal, next_sentence):
    job = (*pretraining_job(shoal), "train.deterministic=true")
    job += (f"data.next_sentence={next_sentence}",)
    run = shoal.run()
    shape = ("cluster.servers=3", "cluster.workers=3", f"cluster.replicas={1 + next_sentence}")
    train = shoal.start("train", *job, *ENDLESS, *shape, "checkpoint.every_steps=20")
    killed = []
    for role, index in [("workers", 0), ("servers", 2), ("workers", 1), ("servers", 0)]:
        run.wait_for_progress()
        killed.append(run.wait_for_members(role, 3, without=killed)[index])
        os.kill(killed[-1], signal.SIGKILL)
    run.wait_for_progress()
    train.stop()

    length = (f"train.max_steps={run.steps()[-1] + 40}", "train.eval_every_steps=1000000")
    shoal.train(*job, *length, "--allow-change=train.max_steps", "cluster.workers=2")
    calm = shoal.train(*job, *length, name="calm")
    assert run.losses() == calm.losses()
    assert run.weights() == calm.weights()
    assert run.json("summary.json")["eval"] == calm.json("summary.json")["eval"]
    assert sum(run.losses()[-10:]) < sum(run.losses()[:10])


def test_async_pretraining_learns(shoal):
    shape = ("cluster.mode=async", "cluster.workers=2", "cluster.servers=2")
    losses = shoal.train(*pretraining_job(shoal), *shape, "train.max_steps=200").losses()
    assert sum(losses[-20:]) < 0.9 * sum(losses[:20])


def traffic(run):
    log = (run.path / "logs/worker-0.log").read_text()
    pulled, pushed = re.search(r"pulled (\d+) bytes, pushed (\d+)", log).groups()
    return int(pulled), int(pushed)


def test_frozen_tensors_keep_their_bits_and_stay_off_the_wire(shoal):
    pretrained = shoal.train(*pretraining_job(shoal), "train.max_steps=5", name="pretrained")
    job = (shoal.text_job(), f"model.pretrained={pretrained}/model", "optimizer.schedule=constant")
    job += ("train.deterministic=true",)
    frozen = shoal.train(*job, LOWER_LAYERS, "train.max_steps=20", "cluster.servers=2")
    plain = shoal.train(*job, "train.max_steps=20", "cluster.servers=2", name="plain")

    before = read_tensors(pretrained.path / "model/model.safetensors")
    after = read_tensors(frozen.path / "model/model.safetensors")
    lower = {name for name in after if "embeddings." in name or "layer.0." in name}
    assert {name for name in after if after[name] == before.get(name)} == lower
    trained = sum(len(after[name]) for name in set(after) - lower)
    whole = sum(map(len, after.values()))
    parts = frozen.path.glob("checkpoints/step-20/state-*.bin")
    assert sum(part.stat().st_size for part in parts) == whole + 2 * trained
    share = trained / whole
    for less, more in zip(traffic(frozen), traffic(plain), strict=True):
        assert less / more == pytest.approx(share, abs=0.05)

    longer = (*job, LOWER_LAYERS, "train.max_steps=30")
    shoal.train(*longer, "--allow-change=train.max_steps", "cluster.servers=3")
    assert frozen.weights() == shoal.train(*longer, name="straight").weights()


@pytest.mark.parametrize(
    ("pattern", "message"), [("bert.embedding.*", "matches no tensor"), ("*", "leaves no tensor")]
)
def test_a_mistaken_freeze_is_refused(shoal, pattern, message):
    assert message in shoal.start("train", shoal.text_job(), f"model.freeze={pattern}").wait(2)
