"""Shoal's token ids and offsets equal transformers'."""

import json
import os
import string
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from transformers import AddedToken, AutoTokenizer

from tests.parity.tiny_tokenizers import tiny_tokenizer
from tests.parity.token_checks import (
    FRAGMENTS,
    SPECIAL,
    all_text,
    assert_same_ids,
    awkward_rows,
    every_character,
    joined_rows,
    shoal_ids,
)

DOWNLOAD = """
import sys, huggingface_hub
files = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=files)
"""


@pytest.fixture(scope="module")
def binary():
    return Path("tests/tokenize/tokenize").absolute()


def write_tokenizer(folder, tokens, **settings):
    """Writes a folder as transformers did before it had tokenizer.json."""
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("".join(token + "\n" for token in tokens), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "BertTokenizer", **settings})
    )
    return AutoTokenizer.from_pretrained(folder)


def spelling_vocabulary(characters):
    """Makes each character a piece, so that a wrong one cannot hide in an unknown word."""
    letters = sorted({c for c in characters if not c.isspace() and c != "\x00"})
    return [*SPECIAL, *letters, *("##" + c for c in letters)]


def awkward_vocabulary():
    text = "".join(FRAGMENTS) + string.ascii_letters
    text += unicodedata.normalize("NFD", text)
    known = set(text + text.lower()) - set("😀ひ")
    return [*spelling_vocabulary(known), "un", "##aff", "##able", "##ing", "hello", "Hello", "aaa"]


@pytest.mark.parametrize(
    "settings",
    [
        {"do_lower_case": True},
        {"do_lower_case": False},
        {"do_lower_case": True, "strip_accents": False},
        {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False},
    ],
    ids=str,
)
def test_awkward_text(binary, tmp_path, settings):
    tokenizer = write_tokenizer(tmp_path, awkward_vocabulary(), **settings)
    rows = awkward_rows(seed=1, texts=1)
    assert_same_ids(shoal_ids(binary, tmp_path, rows), tokenizer, rows)


@pytest.mark.parametrize("texts", [1, 2])
@pytest.mark.parametrize("max_length", [5, 6, 16, 33])
def test_truncation(binary, tmp_path, texts, max_length):
    tokenizer = write_tokenizer(tmp_path, awkward_vocabulary(), do_lower_case=True)
    # Few, because transformers also pairs every piece that it cuts off with every other.
    rows = awkward_rows(seed=max_length, texts=texts, count=20 * max_length)
    assert_same_ids(shoal_ids(binary, tmp_path, rows, max_length), tokenizer, rows, max_length)


@pytest.mark.parametrize("lowercase", [True, False])
def test_added_tokens_and_export(binary, tmp_path, lowercase):
    tokenizer = write_tokenizer(tmp_path / "old", awkward_vocabulary(), do_lower_case=lowercase)
    tokenizer.add_tokens(["New York", "Café", "New", AddedToken("cat", single_word=True)])
    tokenizer.add_tokens([AddedToken("WORLD", normalized=False, lstrip=True, rstrip=True)])
    tokenizer.add_tokens(["<url>"], special_tokens=True)
    saved, export = tmp_path / "saved", tmp_path / "export"
    tokenizer.save_pretrained(saved)
    export.mkdir()

    rows = awkward_rows(seed=2, texts=2)
    ours = shoal_ids(binary, saved, rows, export=export)
    assert_same_ids(ours, AutoTokenizer.from_pretrained(saved), rows)
    assert_same_ids(ours, AutoTokenizer.from_pretrained(export), rows)
    assert shoal_ids(binary, export, rows) == ours


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_class": "BertTokenizerFast"},
        {"tokenizer_class": "DistilBertTokenizer"},
        {"tokenizer_class": "ElectraTokenizer"},
        {"tokenizer_class": "MobileBertTokenizer"},
        {"tokenizer_class": "SqueezeBertTokenizer"},
        {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": False},
        {"tokenizer_class": "TokenizersBackend", "unk_token": "[MASK]"},
        {"model_input_names": ["input_ids", "attention_mask"]},
        {"eos_token": "aaa"},
    ],
    ids=str,
)
def test_each_accepted_class_and_setting(binary, tmp_path, settings):
    saved, export = tmp_path / "saved", tmp_path / "export"
    write_tokenizer(tmp_path / "old", awkward_vocabulary()).save_pretrained(saved)
    path = saved / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    (saved / "config.json").write_text('{"model_type": "bert"}')
    export.mkdir()

    rows = awkward_rows(seed=3, texts=2, count=200)
    ours = shoal_ids(binary, saved, rows, export=export)
    assert_same_ids(ours, AutoTokenizer.from_pretrained(saved), rows)
    assert_same_ids(ours, AutoTokenizer.from_pretrained(export), rows)


def test_the_older_map_of_special_tokens_outranks_the_settings(binary, tmp_path):
    (tmp_path / "special_tokens_map.json").write_text('{"unk_token": "[MASK]"}')
    tokenizer = write_tokenizer(
        tmp_path, awkward_vocabulary(), do_lower_case=True, unk_token="[UNK]"
    )
    rows = awkward_rows(seed=4, texts=1, count=200)
    assert_same_ids(shoal_ids(binary, tmp_path, rows), tokenizer, rows)


def test_every_character(binary, tmp_path):
    characters = every_character()
    tokenizer = write_tokenizer(tmp_path, spelling_vocabulary(characters), do_lower_case=True)
    # Between two marks that are kept and out of order, a character shows its combining class.
    words = [f"a\U0001d16d{c}\U0001d165" for c in characters]
    rows = joined_rows(words, " ", 32)
    assert_same_ids(shoal_ids(binary, tmp_path, rows), tokenizer, rows)


def edit_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def assert_same_also_when_exported(binary, folder, seed):
    """Compares single texts, and then pairs that are cut."""
    export = folder / "export"
    export.mkdir()
    singles, pairs = awkward_rows(seed, texts=1, count=600), awkward_rows(seed, texts=2, count=60)
    ours = shoal_ids(binary, folder, singles, export=export)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert_same_ids(ours, tokenizer, singles)
    assert_same_ids(ours, AutoTokenizer.from_pretrained(export), singles)
    assert_same_ids(
        shoal_ids(binary, export, pairs, 48 + seed % 2), tokenizer, pairs, 48 + seed % 2
    )


def awkward_tokenizer(kind, **settings):
    texts = [text.replace("😀", "") for (text,) in awkward_rows(seed=5, texts=1, count=200)]
    return tiny_tokenizer(kind, texts, size=700, **settings)


@pytest.mark.parametrize("generic", [False, True], ids=["own class", "generic class"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("bpe", {}),
        ("bpe", {"add_prefix_space": True}),
        ("bpe", {"trim_offsets": False}),
        ("unigram", {}),
        ("unigram", {"add_prefix_space": False}),
    ],
    ids=str,
)
def test_bpe_and_unigram_with_added_tokens(binary, tmp_path, kind, settings, generic):
    mask = AddedToken("<mask>", lstrip=True, special=True)
    tokenizer = awkward_tokenizer(kind, mask_token=mask, **settings)
    tokenizer.add_tokens(["New York", "New", AddedToken("cat", single_word=True)])
    tokenizer.add_tokens([AddedToken("WORLD", normalized=False, lstrip=True, rstrip=True)])
    tokenizer.add_tokens([AddedToken("<url>", rstrip=True)], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    if generic:
        edit_json(tmp_path / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    assert_same_also_when_exported(binary, tmp_path, seed=6 + generic)


def test_older_files_of_bpe(binary, tmp_path):
    tokenizer = awkward_tokenizer("bpe")
    tokenizer.backend_tokenizer.model.save(str(tmp_path))
    mask = {"content": "<mask>", "lstrip": True, "normalized": True}
    for name, fields in {
        "config.json": {"model_type": "roberta"},
        "added_tokens.json": {"New York": len(tokenizer), "<url>": len(tokenizer) + 1},
        "special_tokens_map.json": {"mask_token": mask, "additional_special_tokens": ["<url>"]},
    }.items():
        (tmp_path / name).write_text(json.dumps(fields))
    assert_same_also_when_exported(binary, tmp_path, seed=8)


def test_bpe_knows_the_same_letters_numbers_and_spaces(binary, tmp_path):
    """A character joins the "a", "1" or tab before it only if the two are in one word."""
    tokenizer = tiny_tokenizer("bpe", [])
    vocab = tokenizer.get_vocab()
    merges = [(left, right) for left in "a1ĉ" for right in sorted(vocab) if len(right) == 1]
    vocab |= {"".join(merge): len(vocab) + rank for rank, merge in enumerate(merges)}
    type(tokenizer)(vocab, merges).save_pretrained(tmp_path)
    rows = joined_rows([f"a{c} 1{c}.\t{c}\n" for c in every_character()], ".", 64)
    assert_same_ids(
        shoal_ids(binary, tmp_path, rows), AutoTokenizer.from_pretrained(tmp_path), rows
    )


@pytest.fixture(scope="module")
def data():
    if not os.environ.get("SHOAL_DATA"):
        pytest.skip("SHOAL_DATA does not name a folder of real data")
    return Path(os.environ["SHOAL_DATA"])


@pytest.mark.parametrize("name", ["bert-base-uncased", "bert-base-cased"])
def test_real_text(binary, tmp_path, data, name):
    vocab = data / "vocab" / f"{name}.txt"
    tokens = vocab.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    tokenizer = write_tokenizer(tmp_path, tokens, do_lower_case=name.endswith("uncased"))
    lines = list(dict.fromkeys(all_text(data)))
    assert len(lines) > len(tokens)
    rows = joined_rows(lines, "\n", 8)
    # The bare file, so that Shoal must also tell by itself whether it is cased.
    assert_same_ids(shoal_ids(binary, vocab, rows), tokenizer, rows)


@pytest.mark.parametrize(
    "name",
    [
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "distilbert/distilbert-base-uncased",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ],
)
def test_real_tokenizers(binary, tmp_path, data, name):
    """Takes every 16th line of real text, or all with SHOAL_ALL_TEXT=1 in the environment."""
    online = os.environ | {"HF_HUB_OFFLINE": "0"}
    command = [sys.executable, "-c", DOWNLOAD, name, tmp_path]
    download = subprocess.run(command, env=online, capture_output=True, text=True, timeout=300)
    if download.returncode != 0:
        pytest.skip(f"{name} cannot be downloaded: {download.stderr}")
    step = 1 if os.environ.get("SHOAL_ALL_TEXT") else 16
    rows = [[line] for line in list(dict.fromkeys(all_text(data)))[::step]]
    rows += awkward_rows(seed=9, texts=1)
    # Runs of one character can be cut in several ways with the same score.
    rows += [[c * length] for c in string.printable for length in range(3, 20)]
    # A character that is replaced takes with it the marks that join it, if these are short.
    rows += joined_rows([f"ª{c}\u0301 {c}ª" for c in every_character()[::step]], " ", 32)
    assert_same_ids(
        shoal_ids(binary, tmp_path, rows), AutoTokenizer.from_pretrained(tmp_path), rows
    )
