"""Awkward and real text, and how Shoal's tokens of it are compared with transformers'."""

import itertools
import json
import random
import subprocess
import zipfile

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
    "<s>", "</s>", "<pad>", "<unk>", "<mask>", " <mask> ", "\uff1cmask\uff1e", "▁", "▁▁", "Ġ",
    "'s", "'ll", "'S", "1000000", "!!!!!", "½", "™", "\uff21\u0301", "ｶﾞ", "\u1112\u1161\u11ab",
    "🇩🇪", "👍🏽", "ﷺ", "\u0600",
]
# fmt: on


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
    """Also compares token types, and the offsets of single texts that are not cut."""
    with_offsets = len(rows[0]) == 1 and max_length == NO_LIMIT
    theirs = tokenizer(
        *map(list, zip(*rows, strict=True)),
        truncation=True,
        max_length=max_length,
        return_offsets_mapping=with_offsets,
    )
    # A model that is given no token types takes them all as 0.
    types = theirs.get("token_type_ids") or [[0] * len(ids) for ids in theirs["input_ids"]]
    assert len(ours) == len(rows)
    for index, (ids, first_length, offsets) in enumerate(ours):
        assert ids == theirs["input_ids"][index], ascii(rows[index])
        our_types = [0] * first_length + [1] * (len(ids) - first_length)
        assert our_types == types[index], ascii(rows[index])
        if with_offsets:
            spans = theirs["offset_mapping"][index][1:-1]
            assert offsets == list(itertools.chain.from_iterable(spans)), ascii(rows[index])


def awkward_rows(seed, texts, count=2000):
    generator = random.Random(seed)

    def text():
        return "".join(generator.choices(FRAGMENTS, k=generator.randrange(16)))

    return [[text() for _ in range(texts)] for _ in range(count)]


def every_character():
    # The other planes are empty, or hold ideographs or private characters alone.
    planes = [*range(0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE0200)]
    return [chr(code) for code in (*planes, *range(0x20000, 0x110000, 97))]


def joined_rows(texts, separator, count):
    """Returns single texts, each made of `count` of `texts`."""
    return [[separator.join(texts[at : at + count])] for at in range(0, len(texts), count)]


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
