"""Files as people save them are read right, or refused with the cause and the key."""

import json
from pathlib import Path

import pytest

from tests.harness import Shoal, write_pictures


def prepare(shoal: Shoal, files: dict[str, str | bytes], *overrides: str, status: int = 0) -> str:
    """Writes `files`, of which the first is data.train, and returns what `shoal prepare` prints."""
    config = shoal.text_job()
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        (shoal.folder / name).write_bytes(data)
    train = f"data.train={shoal.folder / next(iter(files))}"
    process = shoal.start("prepare", config, train, "data.eval=", "data.text=[]", *overrides)
    return process.wait(status)


def json_lines(*rows: dict[str, object]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_an_encoding_is_named_and_never_guessed(shoal: Shoal) -> None:
    files = {"a.csv": "text,label\nw1,да\nw2,нет\n".encode("cp1251")}
    refusal = prepare(shoal, files, status=2)
    assert "a.csv:2: byte \\xe4 is not UTF-8; set data.encoding" in refusal
    assert ": да, нет\n" in prepare(shoal, files, "data.encoding=windows-1251")


@pytest.mark.parametrize(
    ("task", "content"),
    [
        ("classification", "text,label\nw1,3.1\nw2,3.10\nw3,4\n"),
        ("classification", "".join(f'{{"text": "w1", "label": {n}}}' for n in ["3.1", "3.10", 4])),
        ("multi_label", 'text,label\nw1,"[3.1, 3.10]"\nw2,4\n'),
        ("token_classification", "w1 3.1\nw2 3.10\nw3 4\n"),
    ],
)
def test_two_spellings_of_a_number_are_not_merged(shoal: Shoal, task: str, content: str) -> None:
    files = {"a": content}
    assert '"3.10" is the same number as "3.1"' in prepare(shoal, files, f"task={task}", status=2)
    listed = prepare(shoal, files, f"task={task}", "data.labels=[3.1, 3.10, 4]")
    assert "3 classes (from data.labels): 3.1, 3.10, 4\n" in listed


def test_conllu_gives_words_and_parts_of_speech(shoal: Shoal) -> None:
    rows = [("1-2", "w9", "_"), ("1", "w1", "ADP"), ("2", "w2", "DET"), ("2.1", "w3", "VERB")]
    content = "".join(f"{id_}\t{form}\t_\t{tag}" + "\t_" * 6 + "\n" for id_, form, tag in rows)
    output = prepare(shoal, {"a.conllu": content}, "task=token_classification")
    assert "1 sentence, 2 words" in output
    assert ": ADP, DET\n" in output


def test_comments_and_titles_are_no_words(shoal: Shoal) -> None:
    task = "task=token_classification"
    tabbed = "#\tsource\t[2020]\t\n1\tw1\tB-x\tO\n2\tw2\tO\tO\n\n" * 2
    output = prepare(shoal, {"a": tabbed}, task, "data.text=1", "data.label=2")
    assert "2 sentences, 4 words" in output
    records = "// A note\n" + json_lines({"tokens": ["w1", "w2"], "tags": ["O", "B-x"]})
    assert "1 sentence, 2 words" in prepare(shoal, {"a": records}, task)
    titled = "My corpus\tv2\n\nw1\tB-x\nw2\tO\n"
    assert "set data.skip_lines: 1" in prepare(shoal, {"a": titled}, task, status=2)


def test_labels_may_be_listed_in_json_and_count_from_one(shoal: Shoal) -> None:
    files = {
        "a.csv": "text,label\nw1,1\nw2,2\n",
        "names.json": json.dumps(["up", "down"], indent=1),
    }
    labels = f"data.labels={shoal.folder / 'names.json'}"
    assert "set data.first_label: 1" in prepare(shoal, files, labels, status=2)
    assert ": up, down\n" in prepare(shoal, files, labels, "data.first_label=1")


def test_a_row_without_its_list_has_no_labels(shoal: Shoal) -> None:
    content = json_lines({"text": "w1"}, {"text": "w2", "label": ["x", "y"]}, {"text": "w3"})
    assert "Training data: 3 samples" in prepare(shoal, {"a.jsonl": content}, "task=multi_label")


def test_a_stray_gif_is_passed_over_but_a_class_of_them_is_not(shoal: Shoal) -> None:
    pictures: Path = shoal.folder / "pictures"
    write_pictures(pictures, 6, seed=1)
    (pictures / "red/0.png").rename(pictures / "red/misnamed.gif")
    (pictures / "red/stray.gif").write_bytes(b"GIF89a")
    data = {"train": "pictures", "cache_dir": "cache"}
    config = shoal.write_config({"output_dir": "run", "model": {"type": "convnet"}, "data": data})
    output = shoal.start("prepare", config).wait()
    assert "6 images" in output
    assert "passed over: 1 file" in output
    (pictures / "moving").mkdir()
    (pictures / "moving/a.gif").write_bytes(b"GIF89a")
    assert "a.gif: is neither JPEG nor PNG" in shoal.start("prepare", config).wait(2)
