"""The shipped examples, for a few steps."""

import gzip
import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModelForCausalLM, BertTokenizer, GPT2Config, GPT2LMHeadModel

from tests.harness import VOCABULARY, WORDS


def train(shoal, name, *arguments, overrides=(), environment=None):
    config, script = (Path(f"examples/{name}.{suffix}").absolute() for suffix in ("yaml", "py"))
    words = ["train.max_steps=4", *overrides, "--", sys.executable, script, *arguments]
    run = shoal.train(config, *words, environment=environment)
    assert run.steps() == [1, 2, 3, 4]
    return run


def test_the_language_model_opens_in_transformers(shoal):
    sizes = {"n_layer": 1, "n_embd": 16, "n_head": 2, "vocab_size": len(VOCABULARY)}
    start = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    tokenizer = BertTokenizer({token: number for number, token in enumerate(VOCABULARY)})
    for part in (start, tokenizer):
        part.save_pretrained(shoal.folder / "tiny")
    (shoal.folder / "text.txt").write_text(" ".join(WORDS * 20))
    arguments = ["text.txt", "--model=tiny", "--length=16"]
    run = train(shoal, "language_model", *arguments, overrides=["train.eval_every_steps=1"])
    lines = map(json.loads, (run.path / "evaluations.jsonl").read_text().splitlines())
    perplexities = [line["perplexity"] for line in lines]
    best_step = run.json("summary.json")["best_step"]
    assert perplexities[best_step - 1] == min(perplexities) < max(perplexities)
    model, report = AutoModelForCausalLM.from_pretrained(
        run.path / "model", output_loading_info=True
    )
    assert not any(report.values())
    assert not torch.equal(model.lm_head.weight, start.lm_head.weight)


def test_diffusion_saves_a_sheet(shoal):
    file = shoal.folder / "shoal/fashion_mnist/train-images-idx3-ubyte.gz"
    file.parent.mkdir(parents=True)
    file.write_bytes(gzip.compress(bytes(16) + bytes(range(256)) * 784))
    run = train(shoal, "diffusion", environment={"XDG_CACHE_HOME": str(shoal.folder)})
    assert Image.open(run.path / "samples.png").size == (242, 242)
