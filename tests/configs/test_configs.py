"""The ready configs, with a tiny random model in place of theirs."""

import json
import os
import re
import struct
from pathlib import Path

import pytest

from tests.harness import VOCABULARY, Shoal, write_pictures

CONFIGS = Path("configs").absolute()
SIZES = ["base", "large"]
TINY = [
    "model.pretrained=",
    "model.vocab=vocab.txt",
    "model.config.hidden_size=16",
    "model.config.num_hidden_layers=1",
    "model.config.num_attention_heads=2",
    "model.config.intermediate_size=16",
]
BRIEF = ["train.max_steps=2", "train.global_batch_size=4", "cluster.device=cpu"]


def table(header, row, *labels):
    """Cells are separated by `|` here."""
    lines = [header] * bool(header) + [row.format(label) for label in labels]
    return "".join(line.replace("|", "\t") + "\n" for line in lines)


def squad(version, *answers):
    questions = [{"id": str(i), "question": "w1?", "answers": a} for i, a in enumerate(answers)]
    paragraph = {"context": "w2 w3 w4", "qas": questions}
    return json.dumps({"version": version, "data": [{"title": "w0", "paragraphs": [paragraph]}]})


ANSWER = [{"text": "w3", "answer_start": 3}]
PAIR = '"w1 w2|w3" w4'  # GLUE leaves quotes unbalanced.
ENTAILMENT = ["entailment", "not_entailment"]
TEXT = " \n = w1 = \n \n" + " w2 w3 w4 . w5 w6 . \n" * 40
# A few rows in the layout of each publisher's files.
LAYOUTS = {
    "cola": table("", 'gj04|{}||"w1 w2.', 1, 0),
    "sst2": table("sentence|label", "w1 w2 |{}", 0, 1),
    "mrpc": table("\ufeffQuality|#1 ID|#2 ID|#1 String|#2 String", "{}|7|8|" + PAIR, 1, 0),
    "stsb": table(
        "index|genre|filename|year|old_index|source1|source2|sentence1|sentence2|score",
        "0|main-news|headlines|2016|0001|none|none|" + PAIR + "|{}",
        *["3.800", "0.000"],
    ),
    "qqp": table("id|qid1|qid2|question1|question2|is_duplicate", "1|2|3|" + PAIR + "|{}", 1, 0),
    "mnli": table(
        "index|promptID|pairID|genre|sentence1_binary_parse|sentence2_binary_parse|"
        "sentence1_parse|sentence2_parse|sentence1|sentence2|label1|gold_label",
        "0|1|1n|slate|( w1 )|( w3 )|(ROOT w1)|(ROOT w3)|" + PAIR + "|neutral|{}",
        *["neutral", "entailment", "contradiction"],
    ),
    "qnli": table("index|question|sentence|label", "0|" + PAIR + "|{}", *ENTAILMENT),
    "rte": table("index|sentence1|sentence2|label", "0|" + PAIR + "|{}", *ENTAILMENT),
    "wnli": table("index|sentence1|sentence2|label", "0|" + PAIR + "|{}", 1, 0),
    "squad": squad("1.1", ANSWER),
    "squad2": squad("v2.0", ANSWER, []),
    "goemotions": table("", '"w1 ""w2"""|{}|eebbqej', "2", "0,1"),
    "wnut17": "w1\tO\nw2\tB-person\n\t\nw3\tB-creative-work\nw4\tI-creative-work\n\n",
    "wikitext2": TEXT,
}
# The rows of the training and the evaluation data, and overrides for files that the copies lack.
SQUAD_DEV = "data/squad/dev-v1.1.json.zip"
REAL = {
    "cola": (8_551, 1_043),
    "sst2": (67_349, 872),
    "mrpc": (3_668, 408),
    "stsb": (5_749, 1_500),
    "goemotions": (43_410, 5_426),
    "wnut17": (3_394, 1_009),
    "squad": (10_570, 10_570, f"data.train={SQUAD_DEV}", f"data.eval={SQUAD_DEV}"),
}


@pytest.fixture
def shoal(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
    with Shoal("tools/bin", tmp_path) as programs:
        yield programs


@pytest.fixture
def real_data(tmp_path):
    if not os.environ.get("SHOAL_DATA"):
        pytest.skip("SHOAL_DATA does not name a folder of real data")
    (tmp_path / "data").symlink_to(os.environ["SHOAL_DATA"])


def run(shoal, command, name, *overrides):
    return shoal.start(command, name, "data.cache_dir=cache", *overrides).wait()


def fetched_files(shoal):
    """The files of each data set, as `shoal fetch --help` lists them."""
    usage = shoal.start("fetch", "--help").wait()
    return {name: files.split() for name, files in re.findall(r"^  (\w+): (.*)", usage, re.M)}


def test_an_unknown_name_gets_the_list_and_a_file_comes_first(shoal):
    output = shoal.start("train", "quickstar").wait(2)
    assert "neither a file nor a shipped config" in output
    assert ", quickstart, " in output
    (shoal.folder / "quickstart").write_text("own_key: 1\n")
    assert "own_key" in shoal.start("train", "quickstart").wait(2)


def test_missing_data_names_the_command_that_fetches_it(shoal):
    assert "download it with `shoal fetch sst2`" in shoal.start("train", "sst2").wait(2)
    output = shoal.start("prepare", "rte", "data.train=my data/rte/train.tsv").wait(2)
    assert f"`shoal fetch rte --into '{shoal.folder.resolve()}/my data'`" in output


def test_a_run_with_the_name_of_a_shipped_config_is_not_mistaken_for_it(shoal):
    shoal.train(shoal.text_job(), "train.max_steps=1", name="sst2")
    assert "write ./sst2 for the run" in shoal.start("prepare", "sst2").wait(2)
    assert "Plan: " in shoal.start("prepare", "./sst2").wait()
    assert "shoal fetch" in shoal.start("prepare", "sst2", "output_dir=other").wait(2)


def test_every_config_is_tested(shoal):
    recipe = {f"bert-{size}-phase{phase}" for size in SIZES for phase in [1, 2]}
    assert {path.stem for path in CONFIGS.glob("*.yaml")} == {
        *LAYOUTS,
        *recipe,
        "pictures",
        "quickstart",
    }
    assert LAYOUTS.keys() == fetched_files(shoal).keys()


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_config_trains_on_the_files_that_fetch_leaves(shoal, name):
    folder = shoal.folder / "data" / name
    folder.mkdir(parents=True)
    for file in fetched_files(shoal)[name]:
        content = "anger\njoy\nneutral" if file == "emotions.txt" else LAYOUTS[name]
        (folder / file).write_text(content, encoding="utf-8")
    run(shoal, "train", name, *TINY, *BRIEF)
    summary = shoal.run(f"runs/{name}").json("summary.json")
    assert summary["steps"] == 2
    assert summary["eval"]["loss"] > 0
    assert f"#   shoal fetch {name}\n" in (CONFIGS / f"{name}.yaml").read_text()


def test_the_quickstart_trains(shoal):
    images = shoal.folder / "train-images-idx3-ubyte"
    images.write_bytes(struct.pack(">4I", 0x803, 4, 28, 28) + bytes(4 * 28 * 28))
    labels = shoal.folder / "train-labels-idx1-ubyte"
    labels.write_bytes(struct.pack(">2I", 0x801, 4) + bytes(range(4)))
    run(shoal, "train", "quickstart", f"data.train={images}", f"data.eval={images}", *BRIEF)
    assert shoal.run("runs/quickstart").steps() == [1, 2]


def test_the_config_for_pictures_trains(shoal):
    write_pictures(shoal.folder / "data/pictures", 12, seed=1)
    run(
        shoal,
        "train",
        "pictures",
        "model.pretrained=",
        "model.config.depths=[1]",
        "data.image_size=16",
        *BRIEF,
    )
    assert shoal.run("runs/pictures").json("summary.json")["eval"]["samples"] in range(1, 6)


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("study/*.yaml")))
def test_a_config_of_the_study_trains_on_cifars_files(shoal, name):
    folder = shoal.folder / "data/cifar-10-batches-bin"
    folder.mkdir(parents=True)
    for file in ("data_batch_1", "data_batch_2", "test_batch"):
        (folder / f"{file}.bin").write_bytes(b"".join(bytes([label]) * 3073 for label in range(10)))
    (folder / "batches.meta.txt").write_text("\n".join("abcdefghij") + "\n\n")
    shallow = [] if name == "convnet" else ["model.config.depths=[1]"]
    output = run(shoal, "train", f"study/{name}", "data.image_size=32", *shallow, *BRIEF)
    assert "Training data: 20 images" in output
    assert shoal.run(f"runs/cifar10-{name}").json("model/config.json")["id2label"]["9"] == "j"


@pytest.mark.parametrize("size", SIZES)
def test_the_second_phase_starts_from_the_first(shoal, size):
    (shoal.folder / "data/corpus").mkdir(parents=True)
    (shoal.folder / "data/corpus/part-1.txt").write_text(TEXT * 20)
    run(shoal, "train", f"bert-{size}-phase1", *TINY, *BRIEF)
    # The first step of a warm-up has rate 0, so it exports the weights that it started from.
    run(shoal, "train", f"bert-{size}-phase2", *BRIEF, "train.max_steps=1")
    first, second = (shoal.run(f"runs/bert-{size}-phase{phase}") for phase in [1, 2])
    assert max(line["lr"] for line in first.metrics()) == pytest.approx(6e-3)
    assert second.weights() == first.weights()


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("name", REAL)
def test_real_data_loads_with_all_its_rows(shoal, name):
    train_rows, eval_rows, *overrides = REAL[name]
    output = run(shoal, "prepare", name, *TINY, *overrides)
    assert re.search(rf"Training data: {train_rows:,} ", output), output
    assert re.search(rf"Evaluation data: {eval_rows:,} ", output), output


@pytest.mark.usefixtures("real_data")
def test_the_loss_falls_on_wikitext(shoal):
    files = [
        "data.train=data/wikitext2/wiki.test.tokens",
        "model.vocab=data/vocab/bert-base-uncased.txt",
    ]
    brief = ["train.max_steps=30", "train.global_batch_size=4", "optimizer.lr=0.02", "data.eval="]
    run(shoal, "train", "wikitext2", *TINY, *files, *brief, "cluster.device=cpu")
    losses = shoal.run("runs/wikitext2").losses()
    assert max(losses[-5:]) < losses[0] - 1
