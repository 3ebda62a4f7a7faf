"""Shoal's token ids equal transformers'."""

import json
import os
import random
import string
import subprocess
import unicodedata
import zipfile
from pathlib import Path

import pytest
from transformers import AddedToken, AutoTokenizer

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
NO_LIMIT = 1_000_000
# fmt: off
FRAGMENTS = [
    *SPECIAL, "[mask]", "[SEP", "##", "##ing", "unaffable", "Hello", "WORLD", "don't", "3.14",
    "café", "cafe\u0301", "Ångström", "İstanbul", "STRAßE", "ẞ", "ΟΔΟΣ", "ǅ", "ﬁ", "Привет", "й",
    "中文", "\uf900", "\U0002b820", "\U0002f800", "ひらがなガ", "한국어", "العَرَبِيَّة", "हिन्दी", "น้ำ",
    "😀", "👩\u200d👩\u200d👧", "❤\ufe0f", "\u0345\u0334", "\U0001d16d\U0001d165", "\u1dfb\u1df6",
    "\x00", "\x07", "\x0b", "\x1c", "\x7f", "\x85", "\xa0", "\xad", "\u200b", "\u2028", "\u3000",
    "\ufeff", "\ufffd", "\ue000", "\u0378", "\t", "\n", "\r\n", " ", " ", " ", " ", "  ",
    "«", "—", "…", "¿", "。", "$", "^", "`", "_", "€", "\u1fef", "\u2260",
    "a" * 50, "a" * 99, "é" * 100, "b" * 101, "New York", "new york", "<url>", "<URL>", "cat",
]
# fmt: on


@pytest.fixture(scope="module")
def binary():
    return Path("tests/tokenize/tokenize").absolute()


def shoal_ids(binary, source, rows, max_length=NO_LIMIT, export=None):
    result = subprocess.run(
        [binary, source, str(max_length), *([export] if export else [])],
        input="".join(json.dumps(row) + "\n" for row in rows),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=120,
    )
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_same_ids(ours, tokenizer, rows, max_length=NO_LIMIT):
    theirs = tokenizer(*map(list, zip(*rows, strict=True)), truncation=True, max_length=max_length)
    # A model that is given no token types takes them all as 0.
    types = theirs.get("token_type_ids") or [[0] * len(ids) for ids in theirs["input_ids"]]
    for row, (ids, first_length), their_ids, their_types in zip(
        rows, ours, theirs["input_ids"], types, strict=True
    ):
        assert ids == their_ids, ascii(row)
        assert [0] * first_length + [1] * (len(ids) - first_length) == their_types, ascii(row)


def awkward_rows(seed, texts, count=2000):
    generator = random.Random(seed)

    def text():
        return "".join(generator.choices(FRAGMENTS, k=generator.randrange(16)))

    return [[text() for _ in range(texts)] for _ in range(count)]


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
    # The other planes are empty, or hold ideographs or private characters alone.
    planes = [*range(0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE0200)]
    characters = [chr(code) for code in (*planes, *range(0x20000, 0x110000, 97))]
    tokenizer = write_tokenizer(tmp_path, spelling_vocabulary(characters), do_lower_case=True)
    # Between two marks that are kept and out of order, a character shows its combining class.
    words = [f"a\U0001d16d{c}\U0001d165" for c in characters]
    rows = [[" ".join(words[start : start + 32])] for start in range(0, len(words), 32)]
    assert_same_ids(shoal_ids(binary, tmp_path, rows), tokenizer, rows)


@pytest.fixture(scope="module")
def data():
    if not os.environ.get("SHOAL_DATA"):
        pytest.skip("SHOAL_DATA does not name a folder of real data")
    return Path(os.environ["SHOAL_DATA"])


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def all_text(data):
    """Yields each line of the text files, and each string of the zipped JSON files."""
    for path in sorted(data.rglob("*")):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                for name in archive.namelist():
                    if name.endswith(".json"):
                        yield from strings_in(json.loads(archive.read(name)))
        elif path.suffix in {".tsv", ".txt", ".conll", ".tokens"}:
            yield from path.read_bytes().decode("utf-8", errors="replace").split("\n")


@pytest.mark.parametrize("name", ["bert-base-uncased", "bert-base-cased"])
def test_real_text(binary, tmp_path, data, name):
    vocab = data / "vocab" / f"{name}.txt"
    tokens = vocab.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    tokenizer = write_tokenizer(tmp_path, tokens, do_lower_case=name.endswith("uncased"))
    lines = list(dict.fromkeys(all_text(data)))
    assert len(lines) > len(tokens)
    rows = [["\n".join(lines[start : start + 8])] for start in range(0, len(lines), 8)]
    # The bare file, so that Shoal must also tell by itself whether it is cased.
    assert_same_ids(shoal_ids(binary, vocab, rows), tokenizer, rows)
