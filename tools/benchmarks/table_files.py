"""Large tables of text: the time to a job's first step, and its worker's own peak memory.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/table_files.py

Rows of eight random words, with two classes and a column that the job does not use, are written as
CSV and as Parquet. Shoal's time runs from `shoal train` to its first step, and so covers reading,
holding out 1% and checking it for repeats, and tokenising. Its memory is the highest RssAnon of its
worker, which leaves out the pages of files. The `datasets` library loads and tokenises the smaller
files into an empty cache; its time leaves out the imports. Both use every core. The temporary
folder must be on a disk, with about 300 bytes of room for each row of the larger size.
"""

import functools
import os
import time
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
import support
import tokenizers  # type: ignore[import-not-found]
from support import Job, Run, alternate, print_table

WORDS = [f"w{index}" for index in range(5000)]
WORDS_IN_ROW = 8
MAX_LENGTH = 16
PEER = f"datasets {datasets.__version__}"
# The model is small, so that it hides neither the data's memory nor its start-up time.
SIZES = {
    "num_hidden_layers": 1,
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}


def write_tables(rows: int) -> dict[str, Path]:
    """Writes one table in each format, with the writers' default settings."""
    generator = np.random.default_rng(0)
    words = pa.array(WORDS)
    places = [words.take(generator.integers(len(WORDS), size=rows)) for _ in range(WORDS_IN_ROW)]
    texts = pyarrow.compute.binary_join_element_wise(*places, " ")
    labels = generator.integers(2, size=rows)
    table = pa.table({"number": np.arange(rows), "text": texts, "label": labels})
    folder = support.new_folder()
    paths = {"CSV": folder / "rows.csv", "Parquet": folder / "rows.parquet"}
    pyarrow.csv.write_csv(table, paths["CSV"])
    pyarrow.parquet.write_table(table, paths["Parquet"])
    os.sync()
    return paths


def start_shoal(shoal: Path, vocab: Path, table: Path) -> Run:
    config = {
        "model": {"vocab": vocab, "lowercase": True, "config": SIZES},
        "data": {"train": table, "text": "text", "eval_fraction": 0.01, "max_length": MAX_LENGTH},
        "train": {"global_batch_size": 8, "max_steps": 10_000_000},
    }
    peak = 0
    began = time.time()
    with Job(shoal, config) as job:

        def sample() -> None:
            nonlocal peak
            # A worker is in cluster.json only once it has read its data.
            for pid in workers_of(job):
                peak = max(peak, support.memory(pid, "RssAnon"))

        with support.repeating(sample, pause_s=0.02):
            job.wait_for_steps(10)
        return {"seconds": job.metrics()[0]["time"] - began, "memory": peak}


def workers_of(job: Job) -> list[int]:
    try:
        lists = Path(f"/proc/{job.process.pid}/task").glob("*/children")
        children = [pid for each in lists for pid in each.read_text().split()]
        programs = {int(pid): Path(f"/proc/{pid}/exe").readlink().name for pid in children}
    except (FileNotFoundError, ProcessLookupError):
        return []
    return [pid for pid, program in programs.items() if program == "shoal-worker"]


def load_with_datasets(vocab: Path, table: Path) -> Run:
    tokenizer = tokenizers.BertWordPieceTokenizer(str(vocab), lowercase=True)
    tokenizer = tokenizers.Tokenizer.from_str(tokenizer.to_str())
    tokenizer.enable_truncation(MAX_LENGTH)

    def tokenize(texts: list[str]) -> dict[str, list[list[int]]]:
        return {"input_ids": [each.ids for each in tokenizer.encode_batch_fast(texts)]}

    read = datasets.Dataset.from_csv if table.suffix == ".csv" else datasets.Dataset.from_parquet
    began = time.perf_counter()
    rows = read(str(table), cache_dir=str(support.new_folder()))
    rows.map(tokenize, input_columns="text", batched=True, remove_columns=["number", "text"])
    return {"seconds": time.perf_counter() - began}


def main() -> None:
    parser = support.command_line(__doc__, repeats=3, small=1_000_000, large=10_000_000)
    options = parser.parse_args()
    os.environ |= {"TOKENIZERS_PARALLELISM": "true", "RAYON_NUM_THREADS": str(support.cores())}
    datasets.disable_progress_bars()
    shoal = support.install()
    vocab = support.new_folder() / "vocab.txt"
    vocab.write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]) + "\n")
    tables = {rows: write_tables(rows) for rows in (options.small, options.large)}
    for kind, small in tables[options.small].items():
        contenders = {
            f"Shoal, {rows:,} rows": functools.partial(start_shoal, shoal, vocab, paths[kind])
            for rows, paths in tables.items()
        }
        first = list(contenders)[:1]
        contenders[f"{PEER}, {options.small:,} rows"] = functools.partial(
            load_with_datasets, vocab, small
        )
        runs = alternate(options.repeats, contenders)
        print_table(f"{kind}, seconds", runs, "seconds", over=first)
        print_table(f"{kind}, the worker's own peak MB", runs, "memory", 1e6, over=first)


if __name__ == "__main__":
    main()
