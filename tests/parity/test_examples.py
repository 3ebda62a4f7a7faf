"""The shipped examples, for a few steps."""

import collections
import gzip
import json
import random
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, BertTokenizer, GPT2Config, GPT2LMHeadModel

from tests.harness import VOCABULARY, WORDS


def train(shoal, name, *arguments, overrides=(), environment=None):
    config, script = (Path(f"examples/{name}.{suffix}").absolute() for suffix in ("yaml", "py"))
    words = ["train.max_steps=4", *overrides, "--", sys.executable, script, *arguments]
    run = shoal.train(config, *words, environment=environment)
    assert run.steps() == [1, 2, 3, 4]
    return run


def evaluations(run):
    return [*map(json.loads, (run.path / "evaluations.jsonl").read_text().splitlines())]


@pytest.fixture
def refusal(programs, monkeypatch, capsys):
    """Gives what an example prints about bad input, which it must find before it joins a job."""
    monkeypatch.syspath_prepend(programs.parent / "python")

    def run(name, argument):
        monkeypatch.setattr(sys, "argv", [name, str(argument)])
        with pytest.raises(SystemExit, match="2"):
            runpy.run_path(f"examples/{name}.py")
        return capsys.readouterr().err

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
    perplexities = [line["perplexity"] for line in evaluations(run)]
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


def click_log(samples):
    """Rows of cells. The first category gives the label away, and the second is mostly rare."""
    generator = random.Random(0)
    rows = []
    for _ in range(samples):
        label = generator.randrange(2)
        numbers = [generator.choice(["", "-1", "0", "1"]) for _ in range(13)]
        second = generator.choice(["", f"{generator.randrange(64) * 0x3FFFFFF:08x}"])
        rows.append([str(label), *numbers, ["68FD1E64", "ffffffff"][label], second, *[""] * 24])
    return rows


def tab_separated(rows, ending="\n"):
    return "".join("\t".join(row) + ending for row in rows)


def test_dlrm_learns_from_files_as_people_save_them(shoal):
    rows = click_log(284)  # Four steps of 64 samples, and 28 that are held out.
    header = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
    files = {
        "windows.txt": tab_separated([header, *rows[:100], []], "\r\n").encode("utf-8-sig"),
        "day_1.gz": gzip.compress(tab_separated([[], *rows[100:200]]).encode()),
        "unicode.txt": tab_separated(rows[200:]).removesuffix("\n").encode("utf-16"),
    }
    for name, content in files.items():
        (shoal.folder / name).write_bytes(content)
    sizes = ["train.global_batch_size=64", "train.micro_batch_size=32", "tables.lr=0.5"]
    run = train(shoal, "dlrm", *files, "--min-count=3", overrides=sizes)
    assert run.json("summary.json")["samples"] == 256
    assert 0.9 < evaluations(run)[-1]["auc"] <= 1
    export = load_file(run.path / "model/model.safetensors")
    assert export["tables.0.ids"].tolist() == [0x68FD1E64, 0xFFFFFFFF]
    counts = collections.Counter(int(row[15] or "-1", 16) for row in rows[:256])
    admitted = sorted(id for id, count in counts.items() if count >= 3)
    assert export["tables.1.ids"].tolist() == admitted
    assert 2 < len(admitted) < len(counts)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (0, "", "column 1 is '', not 0 or 1"),
        (3, "1.5", "column 4 is '1.5', not an integer"),
        (39, "xyz", "column 40 is 'xyz', not a hexadecimal number"),
        (39, "a\tb", "expected 40 cells with tabs between, found 41"),
    ],
)
def test_dlrm_names_a_bad_line(column, cell, message, tmp_path, refusal):
    rows, file = click_log(12), tmp_path / "clicks.txt"
    rows[0][column] = cell
    file.write_text("\n" + tab_separated(rows))
    assert f"{file}:2: {message}" in refusal("dlrm", file)


def test_dlrm_names_a_file_that_was_cut_short(tmp_path, refusal):
    file = tmp_path / "day_0.gz"
    file.write_bytes(gzip.compress(tab_separated(click_log(12)).encode())[:-20])
    assert f"{file}: Compressed file ended" in refusal("dlrm", file)


def filtered_mrr(export, triples, known):
    """Of numbered triples, in both directions, by the definition."""
    points, steps = export["entities.weight"].double(), export["relations.weight"].double()

    def both_ways(triples):
        return [way for h, r, t in triples for way in [(h, 2 * r, t), (t, 2 * r + 1, h)]]

    true, reciprocals = set(both_ways(known)), []
    for head, relation, tail in both_ways(triples):
        distances = (points[head] + steps[relation] - points).norm(dim=1).tolist()
        rivals = [d for other, d in enumerate(distances) if (head, relation, other) not in true]
        reciprocals.append(1 / (1 + sum(d <= distances[tail] for d in rivals)))
    return sum(reciprocals) / len(reciprocals)


def test_transe_prints_the_filtered_mrr_of_its_best_model(shoal):
    # The first triples bring in each entity and relation in the order of its number.
    known = [(2 * n, n % 2, 2 * n + 1) for n in range(10)]
    others = [(h, h % 2, t) for h in range(20) for t in range(h % 4, 20, 4) if h != t]
    known += random.Random(0).sample(others, 70)
    splits = {"train": known[:60], "valid": known[60:70], "test": known[70:]}
    for name, triples in splits.items():
        rows = [[f'"Q{h}"', f"P{r}", f"Q{t}"] for h, r, t in triples]
        text = tab_separated([["Head", "Relation", "Tail"], *rows, []], "\r\n")
        (shoal.folder / f"{name}.txt").write_bytes(text.encode("utf-8-sig"))
    run = train(shoal, "transe", ".")
    export = load_file(run.path / "model/model.safetensors")
    scores = [line["mrr"] for line in evaluations(run)]
    assert min(scores) < max(scores) == pytest.approx(filtered_mrr(export, splits["valid"], known))
    (printed,) = re.findall(r"test: filtered MRR ([0-9.]+)", shoal.processes[-1].output)
    assert printed == f"{filtered_mrr(export, splits['test'], known):.4f}"


def test_transe_names_a_bad_line(tmp_path, refusal):
    (tmp_path / "train.txt").write_text("Q1\tP1\tQ2\n\nQ1\tQ3\n")
    message = f"{tmp_path}/train.txt:3: expected head, relation and tail"
    assert message in refusal("transe", tmp_path)
