"""Tokenising for pre-training: speed against `tokenizers`, growth, memory and a second start.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/tokenizing.py \\
      --text wiki.valid.tokens --vocab vocab.txt

The text is repeated to each size. Shoal's time is all of `shoal prepare`: start-up, reading,
tokenising, writing and syncing. The library's is `encode_batch_fast` alone, on lines that are in
memory already, with its results dropped. Both use every core; choose them with taskset. Needs
twice the larger size of disk space. Exits with 1 if the two count different numbers of tokens.
"""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import support
import tokenizers  # type: ignore[import-not-found]
from support import Job, Run, alternate, print_table

BATCH_LINES = 10_000
MEMORY_STEPS = 30
# The model is small, so that it hides neither the data's memory nor its start-up time.
SIZES = {
    "num_hidden_layers": 1,
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}


class Corpus:
    """Whole copies of a text, about as large as asked for, and a job on them."""

    def __init__(self, shoal: Path, text: bytes, vocab: Path, megabytes: int) -> None:
        self._shoal = shoal
        self.path = support.new_folder() / "corpus.txt"
        self._cache = self.path.with_name("cache")
        with self.path.open("wb") as file:
            for _ in range(max(1, round(megabytes * 1e6 / len(text)))):
                file.write(text)
            file.flush()
            os.fsync(file.fileno())
        self.megabytes = self.path.stat().st_size / 1e6
        self._config = {
            "task": "pretraining",
            "model": {"vocab": vocab, "lowercase": True, "config": SIZES},
            "data": {"train": self.path, "cache_dir": self._cache},
            "train": {"global_batch_size": 8, "max_steps": 10_000_000},
        }

    def prepare(self) -> Run:
        """Times `shoal prepare` with an empty cache."""
        shutil.rmtree(self._cache, ignore_errors=True)
        command = [str(self._shoal), "prepare", str(support.write_config(self._config))]
        began = time.perf_counter()
        result = subprocess.run(command, capture_output=True, text=True, timeout=support.DEADLINE_S)
        seconds, output = time.perf_counter() - began, result.stdout + result.stderr
        found = re.search(r"documents?, ([\d,]+) token", output)
        if result.returncode != 0 or not found:
            raise SystemExit(output)
        tokens = int(found[1].replace(",", ""))
        return {"seconds": seconds, "rate": self.megabytes / seconds, "tokens": tokens}

    def train(self) -> Run:
        """The seconds from `shoal train` to its first step, and later its worker's RssAnon."""
        began = time.time()
        with Job(self._shoal, self._config) as job:
            job.warm_up(workers=1, steps=MEMORY_STEPS)
            memory = support.memory(job.pids("workers")[0], "RssAnon")
            return {"seconds": job.metrics()[0]["time"] - began, "memory": memory}


def compare(corpus: Corpus, vocab: Path, repeats: int) -> None:
    lines = [line for line in corpus.path.read_text(encoding="utf-8").split("\n") if line.strip()]
    settings = tokenizers.BertWordPieceTokenizer(str(vocab), lowercase=True).to_str()

    def run_library(lines: list[str] = lines) -> Run:
        tokenizer, seconds, tokens = tokenizers.Tokenizer.from_str(settings), 0.0, 0
        for first in range(0, len(lines), BATCH_LINES):
            batch = lines[first : first + BATCH_LINES]
            began = time.perf_counter()
            encodings = tokenizer.encode_batch_fast(batch, add_special_tokens=False)
            seconds += time.perf_counter() - began
            tokens += sum(map(len, encodings))
        return {"rate": corpus.megabytes / seconds, "tokens": tokens}

    tokens = corpus.prepare()["tokens"]
    run_library(lines[:1000])
    library = f"tokenizers {tokenizers.__version__}"
    runs = alternate(repeats, {"shoal prepare": corpus.prepare, library: run_library})
    if tokens != runs[library][0]["tokens"]:
        raise SystemExit(f"Shoal made {tokens} tokens, and {library} {runs[library][0]['tokens']}")
    title = f"MB/s on {corpus.megabytes:,.0f} MB of {tokens:,} tokens"
    print_table(title, runs, "rate", over=[library])


def grow(small: Corpus, large: Corpus, repeats: int) -> None:
    corpora = {f"{corpus.megabytes:,.1f} MB": corpus for corpus in (small, large)}
    runs = alternate(repeats, {name: corpus.prepare for name, corpus in corpora.items()})
    print_table("Seconds of shoal prepare", runs, "seconds", over=list(corpora)[:1])
    runs = alternate(repeats, {name: corpus.train for name, corpus in corpora.items()})
    print_table("Seconds of a second start, to its first step", runs, "seconds")
    print_table("The worker's own MB", runs, "memory", 1e6)


def main() -> None:
    parser = support.command_line(__doc__, repeats=3)
    parser.add_argument("--text", type=Path, required=True, help="plain text in UTF-8")
    parser.add_argument("--vocab", type=Path, required=True, help="an uncased vocab.txt")
    parser.add_argument(
        "--megabytes",
        type=support.positive,
        nargs=3,
        default=[50, 100, 1000],
        metavar=("COMPARED", "SMALL", "LARGE"),
        help="the size for the comparison, and the two for growth (default: 50 100 1000)",
    )
    options = parser.parse_args()
    for path in (options.text, options.vocab):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    os.environ |= {"TOKENIZERS_PARALLELISM": "true", "RAYON_NUM_THREADS": str(support.cores())}
    text, vocab = options.text.read_bytes() + b"\n", options.vocab.resolve()
    shoal = support.install()
    compared, small, large = (Corpus(shoal, text, vocab, size) for size in options.megabytes)
    compare(compared, vocab, options.repeats)
    grow(small, large, options.repeats)


if __name__ == "__main__":
    main()
