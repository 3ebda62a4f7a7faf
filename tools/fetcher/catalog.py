"""The data sets, where their publishers serve them, and how to know that a file is whole."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from contents import count_lines, count_questions, count_rows, split_mrpc, unzip
from download import FetchError

GLUE = "https://dl.fbaipublicfiles.com/glue/data/"
MRPC = (
    "https://dl.fbaipublicfiles.com/senteval/senteval_data/msr_paraphrase_train.txt",
    GLUE + "mrpc_dev_ids.tsv",
)
SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset/"
GOEMOTIONS = (
    "https://raw.githubusercontent.com/google-research/google-research/master/goemotions/data/"
)
WNUT17 = "https://raw.githubusercontent.com/leondz/emerging_entities_17/master/"
# Its first author's copy: the address in the paper is gone, and the hub has only Parquet.
WIKITEXT2 = "https://wikitext.smerity.com/wikitext-2-v1.zip"


@dataclass(frozen=True)
class Sha256:
    digest: str

    def verify(self, content: bytes) -> None:
        if (found := hashlib.sha256(content).hexdigest()) != self.digest:
            raise FetchError(f"its SHA-256 is {found}, not {self.digest}")


@dataclass(frozen=True)
class Rows:
    """For a file whose checksum is not known."""

    rows: int
    count: Callable[[bytes], int] = count_rows

    def verify(self, content: bytes) -> None:
        if (found := self.count(content)) != self.rows:
            raise FetchError(f"it has {found:,} rows, not {self.rows:,}")


@dataclass(frozen=True)
class File:
    name: str
    check: Sha256 | Rows
    urls: tuple[str, ...]
    make: Callable[..., bytes] = bytes  # From the content of each of the urls.


def served(folder: str, name: str, check: Sha256 | Rows) -> File:
    return File(name, check, (folder + name,))


def zipped(url: str, folder: str, name: str, check: Sha256 | Rows) -> File:
    return File(name, check, (url,), partial(unzip, f"{folder}/{name}"))


def glue(folder: str, archive: str = "", **checks: Sha256 | Rows) -> list[File]:
    url = f"{GLUE}{archive or folder}.zip"
    return [zipped(url, folder, f"{split}.tsv", check) for split, check in checks.items()]


def mrpc(split: str, check: Sha256) -> File:
    return File(f"{split}.tsv", check, MRPC, partial(split_mrpc, dev=split == "dev"))


def wikitext2(**checks: Sha256 | Rows) -> list[File]:
    return [
        zipped(WIKITEXT2, "wikitext-2", f"wiki.{split}.tokens", check)
        for split, check in checks.items()
    ]


DATA_SETS = {
    "cola": glue(
        "CoLA",
        train=Sha256("cb368ebeb9f27d7ad03720d27ddc95687a311bdb100781a2fe59a5f5b1bc0624"),
        dev=Sha256("8c013e21dc39957cac37378d87bebe225b694a0d5fe13eded66c2856628833fd"),
    ),
    "sst2": glue(
        "SST-2",
        train=Sha256("48eac26399f8456935f81dd9e3a745c1430adb6c62e233ccfe22db4a0d15d1d1"),
        dev=Sha256("54a9c12c77e402fc14d6a66a506f24d999f596b0176eb777c972cccc2f9cc4b0"),
    ),
    "mrpc": [
        mrpc("train", Sha256("69abcedee3cf738c6ce58d772e43e1b7cdf5b4edee4aceda459c0d9f4e5599f3")),
        mrpc("dev", Sha256("9e8f284788040f7c9ecde2e1b3c07237c756f926bd9ef8548ef5d34b56f69f17")),
    ],
    "stsb": glue(
        "STS-B",
        train=Sha256("41c4d978b6162abdcada7e49a982211954cca5459c228db478af333124b257a2"),
        dev=Sha256("fe7dc0632a5033562f3cadff991f6e8d9b9b6311861660e78c3c82eb7db67f59"),
    ),
    "qqp": glue("QQP", "QQP-clean", train=Rows(363_846), dev=Rows(40_430)),
    "mnli": glue("MNLI", train=Rows(392_702), dev_matched=Rows(9_815), dev_mismatched=Rows(9_832)),
    "qnli": glue("QNLI", "QNLIv2", train=Rows(104_743), dev=Rows(5_463)),
    "rte": glue("RTE", train=Rows(2_490), dev=Rows(277)),
    "wnli": glue("WNLI", train=Rows(635), dev=Rows(71)),
    "squad": [
        served(SQUAD, "train-v1.1.json", Rows(87_599, count_questions)),
        served(
            SQUAD,
            "dev-v1.1.json",
            Sha256("95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9"),
        ),
    ],
    "squad2": [
        served(SQUAD, "train-v2.0.json", Rows(130_319, count_questions)),
        served(SQUAD, "dev-v2.0.json", Rows(11_873, count_questions)),
    ],
    "goemotions": [
        served(
            GOEMOTIONS,
            "train.tsv",
            Sha256("1c254a142be5c00e80d819b9ae1bbd36d94b2eeb8f4b1271846508d57e57d9c5"),
        ),
        served(
            GOEMOTIONS,
            "dev.tsv",
            Sha256("575489c079c9de1097062a01738f998590d6b7ead66dd1c9fd1d2ba01fd8bc62"),
        ),
        served(
            GOEMOTIONS,
            "emotions.txt",
            Sha256("45c3ef86782d2a4d7fedcd6d8c111aa0d0e94720689bd164fac94fefb4495a89"),
        ),
    ],
    "wnut17": [
        served(
            WNUT17,
            "wnut17train.conll",
            Sha256("731820e13f71af324c6b55a1575ec2ce59fbaa2a0806f8f0400b98d56cd6a7a5"),
        ),
        served(
            WNUT17,
            "emerging.dev.conll",
            Sha256("e053b752b8155113ca66e7db08af5f2f5f43ab993694e4774f1ec5bad42312d8"),
        ),
    ],
    "wikitext2": wikitext2(
        train=Rows(36_718, count_lines),
        valid=Sha256("f0737ed31fc1329026e95cb8b98e19c2a182c39c240ab909dc31abf2f8af58e8"),
        test=Sha256("d790b833ef8cf03a90db7bf1271b7520b83c45ce07ba3c1a9699df81e239eca0"),
    ),
}
