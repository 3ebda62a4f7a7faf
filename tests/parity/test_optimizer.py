"""Each setting of the optimizer against PyTorch and transformers' get_scheduler."""

import pytest

from tests.parity import reference
from tests.parity.jobs import BertJob
from tests.parity.outcome import Difference, Outcome

GROUPS = [
    {"match": "classifier.*", "lr_scale": 10, "weight_decay": 0},
    {"match": "bert.encoder.layer.0.attention.*", "weight_decay": 1},
    {"match": "bert.encoder.*", "lr_scale": 0.5},  # Overlaps the one before, which wins.
    {"match": "bert.embeddings.position_*", "lr_scale": 0},
]
SETTINGS = {
    "linear": {"schedule": "linear", "warmup_steps": 7},
    "constant": {"schedule": "constant", "warmup_steps": 7},
    "cosine": {"schedule": "cosine", "warmup_steps": 7},
    "polynomial": {"schedule": "polynomial", "warmup_steps": 7},
    "quadratic": {"schedule": "polynomial", "warmup_steps": 7, "power": 2, "lr_end": 3e-4},
    "warmup_ratio": {"warmup_ratio": 0.11},
    "groups": {"groups": GROUPS},
    "no_decay": {"no_decay": ["bert.embeddings.*", "*.query.weight"]},
    "no_decay_empty": {"no_decay": []},
    "no_bias_correction": {"bias_correction": False, "eps": 1e-6},
    "betas_and_eps": {"betas": [0.8, 0.95], "eps": 1e-4},
    "no_clipping": {"clip_norm": 0},
    "sgd": {"type": "sgd", "lr": 0.1},
    "sgd_momentum": {"type": "sgd", "lr": 0.03, "momentum": 0.9, "groups": GROUPS},
    "sgd_nesterov": {"type": "sgd", "lr": 0.03, "momentum": 0.9, "nesterov": True},
}


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_the_optimizer_follows_pytorch(shoal, record_property, settings):
    job = BertJob(shoal.folder, steps=30, **settings)
    run = shoal.train(shoal.write_config(job.config), "cluster.servers=2")
    expected, initial = reference.train(job), job.model.state_dict()

    difference = Difference.between(Outcome.of(run), expected, initial)
    record_property("PyTorch", str(difference))
    difference.assert_small()

    ignoring = reference.train(BertJob(shoal.folder, steps=30))
    Difference.between(ignoring, expected, initial).assert_noticed()


LAMB_SETTINGS = {
    "recipe": {"schedule": "polynomial", "power": 0.5, "lr_end": 0, "warmup_ratio": 0.2843},
    "groups": {"groups": GROUPS},
    "no_decay": {"no_decay": ["bert.embeddings.*", "*.query.weight"]},
    "no_bias_correction": {"bias_correction": False},
}


@pytest.mark.parametrize("servers", [1, 3])
@pytest.mark.parametrize("settings", LAMB_SETTINGS.values(), ids=LAMB_SETTINGS)
def test_lamb_follows_pytorch(shoal, record_property, settings, servers):
    job = BertJob(shoal.folder, steps=20, type="lamb", lr=6e-3, eps=1e-6, **settings)
    # A tensor of zeros, which has no trust ratio at the first step.
    job.model.classifier.weight.data.zero_()
    job.model.save_pretrained(job.config["model"]["pretrained"])
    run = shoal.train(shoal.write_config(job.config), f"cluster.servers={servers}")
    expected, initial = reference.train(job), job.model.state_dict()

    difference = Difference.between(Outcome.of(run), expected, initial)
    record_property("PyTorch", str(difference))
    difference.assert_small()
    Difference.between(reference.train(job, type="adamw"), expected, initial).assert_noticed()
