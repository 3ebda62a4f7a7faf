"""What pyarrow, pandas and `datasets` save trains to the same bits as its text form."""

import json
import random

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, List

from tests.harness import WORDS

datasets.disable_progress_bars()
# The names are not sorted, so their order can only come from the metadata.
CLASSES = ["low", "mid", "high"]
TAGS = ["O", "B-x", "I-x"]


@pytest.fixture
def job(shoal):
    return shoal.text_job(), "data.eval=", "data.text=", "train.max_steps=5"


@pytest.fixture
def bits(shoal, job):
    """Trains on `data`, and returns all that the job has learnt."""

    def train(data, *overrides):
        run = shoal.train(
            *job,
            "train.deterministic=true",
            f"data.train={data}",
            *overrides,
            name=f"run-{len(shoal.processes)}",
        )
        return run.losses(), run.weights(), run.json("model/config.json").get("id2label")

    return train


@pytest.fixture
def refusal(shoal, job):
    def prepare(data, *overrides):
        return shoal.start("prepare", *job, f"data.train={data}", *overrides).wait(2)

    return prepare


def words(generator, least=2, most=9):
    return generator.choices(WORDS, k=generator.randint(least, most))


def table(rows=90):
    generator = random.Random(1)
    texts = [" ".join(words(generator)) for _ in range(rows)]
    return pd.DataFrame({"text": texts, "label": [generator.randrange(3) for _ in texts]})


def labelled(frame, names=CLASSES):
    return Dataset.from_pandas(frame).cast_column("label", ClassLabel(names=names))


def write_shards(dataset, folder, split, shards, compression="snappy"):
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(shards):
        path = folder / f"{split}-{index:05}-of-{shards:05}.parquet"
        rows = dataset.shard(shards, index, contiguous=True).with_format("arrow")[:]
        pq.write_table(rows, path, compression=compression, row_group_size=7)


def test_one_table_trains_to_the_same_bits_in_every_format(bits, tmp_path):
    frame = table()
    dataset, other = labelled(frame), labelled(frame[:9])
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    write_shards(dataset, tmp_path / "snappy", "train", 3)
    write_shards(dataset, tmp_path / "hub/data", "train", 2, "zstd")
    write_shards(other, tmp_path / "hub/data", "test", 1, "zstd")
    dataset.save_to_disk(tmp_path / "saved", num_shards=4)
    DatasetDict(test=other, train=dataset).save_to_disk(tmp_path / "dict")
    rows, packed = dataset.with_format("arrow")[:], pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(tmp_path / "a.feather", rows.schema, options=packed) as writer:
        writer.write_table(rows)

    listed = f"data.labels={json.dumps(CLASSES)}"
    expected = bits("a.csv", listed)
    assert list(expected[2].values()) == CLASSES
    assert bits("a.jsonl", listed) == expected
    for data in ["snappy", "hub", "saved", "dict", "a.feather"]:
        assert bits(data) == expected, data


@pytest.mark.parametrize(
    ("task", "convert"),
    [
        ("classification", lambda label: pd.Categorical.from_codes(label, CLASSES)),
        ("classification", lambda label: label > 0),
        ("classification", lambda label: label.astype("float64")),
        ("regression", lambda label: (label / 10).astype("float32")),
    ],
    ids=["categorical", "bool", "float", "float32"],
)
def test_a_data_frame_trains_as_its_csv(bits, tmp_path, task, convert):
    frame = table().sample(frac=1, random_state=1)  # pandas stores an index that is shuffled.
    frame["label"] = convert(frame["label"])
    # Booleans name their classes as JSON spells them, and pandas would write "True".
    (tmp_path / "a.csv").write_text(frame.to_csv(index=False).lower())
    frame.to_parquet(tmp_path / "parquet-by-content.csv")
    assert bits("parquet-by-content.csv", f"task={task}") == bits("a.csv", f"task={task}")


def test_classes_with_other_names_are_matched_only_on_request(shoal, job, refusal, tmp_path):
    labelled(table()).save_to_disk(tmp_path / "saved")
    labelled(table(), ["cold", "warm", "hot"]).to_parquet(tmp_path / "other.parquet")
    assert "has no split to evaluate on" in refusal("saved", "data.eval=saved/")
    listed = f"data.labels={json.dumps(CLASSES)}"
    assert "the file calls its classes cold, warm, hot" in refusal("other.parquet", listed)

    run = shoal.train(*job, "data.train=saved", "data.first_label=0", listed)
    shoal.start("eval", run, "data.eval=saved/*.arrow").wait()
    by_name = run.eval_metrics()
    other = ("eval", run, "data.eval=other.parquet")
    assert "add data.first_label=0 to the command" in shoal.start(*other).wait(2)
    assert "cold as low" in shoal.start(*other, "data.first_label=0").wait()
    assert run.eval_metrics() == pytest.approx(by_name)


def test_sentences_train_as_their_conll_file(bits, refusal, tmp_path):
    generator = random.Random(2)
    tokens = [words(generator) for _ in range(40)]
    tags = [[generator.randrange(3) for _ in sentence] for sentence in tokens]
    lines = (
        "".join(f"{word}\t{TAGS[tag]}\n" for word, tag in zip(*pair, strict=True))
        for pair in zip(tokens, tags, strict=True)
    )
    (tmp_path / "a.conll").write_text("\n".join(lines))

    def save(name):
        dataset = Dataset.from_dict({"tokens": tokens, "ner_tags": tags})
        dataset.cast_column("ner_tags", List(ClassLabel(names=TAGS))).to_parquet(tmp_path / name)

    task = ("task=token_classification", "data.eval_fraction=0.2")
    save("a.parquet")
    assert bits("a.parquet", *task) == bits("a.conll", *task, f"data.labels={json.dumps(TAGS)}")
    tags[4][1] = -1
    save("b.parquet")
    assert "b.parquet: row 5: tag 2 is null" in refusal("b.parquet", *task)
    assert 'no column "pos" (see data.label); it has tokens, ner_tags' in refusal(
        "a.parquet", *task, "data.label=pos"
    )


def test_questions_train_and_predict_as_their_json(shoal, bits, tmp_path):
    generator = random.Random(3)
    rows = []
    for number in range(40):
        context = " ".join(words(generator, 6))
        answers = [context.split()[-1]] * (number % 3)
        starts = [context.rindex(answer) for answer in answers]
        rows.append(
            {
                "id": f"q{number}",
                "context": context,
                "question": " ".join(words(generator, 1, 3)),
                "answers": {"text": answers, "answer_start": starts},
            }
        )
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Dataset.from_list(rows).save_to_disk(tmp_path / "saved", num_shards=2)
    Dataset.from_list(rows).to_parquet(tmp_path / "a.parquet")
    task = ("task=question_answering", "data.doc_stride=4", "data.max_question_length=8")
    expected = bits("a.jsonl", *task)
    assert bits("saved", *task) == expected

    def predictions(data):
        shoal.start("predict", "run-0", "--input", data, "--output", f"{data}.out").wait()
        return (tmp_path / f"{data}.out").read_text()

    assert predictions("a.parquet") == predictions("a.jsonl")
    assert '"id":"q39"' in (tmp_path / "a.parquet.out").read_text()


def test_a_corpus_trains_as_its_plain_text(bits, refusal, tmp_path):
    generator = random.Random(4)
    documents = ["\n".join(" ".join(words(generator)) for _ in range(4)) for _ in range(60)]
    (tmp_path / "a.txt").write_text("\n\n".join(documents))
    rows = [None, "", *documents]
    columns = {"title": ["w1"] * len(rows), "body": rows, "number": range(len(rows))}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    task = ("task=pretraining", "data.cache_dir=cache")
    assert bits("a.parquet", *task, "data.text=body") == bits("a.txt", *task)
    # The cache has the tokens of another column of this file.
    assert "it has title, body, number" in refusal("a.parquet", *task)
    assert "must name a column of strings" in refusal("a.parquet", *task, "data.text=number")


def test_cut_foreign_and_unlabelled_files_are_named(refusal, tmp_path):
    frame = table()
    labelled(frame).save_to_disk(tmp_path / "saved")
    frame.to_parquet(tmp_path / "cut.parquet")
    for path in [tmp_path / "cut.parquet", *tmp_path.glob("saved/*.arrow")]:
        path.write_bytes(path.read_bytes()[:-8])
    assert "cut.parquet: the Parquet file was cut short" in refusal("cut.parquet")
    assert "data-00000-of-00001.arrow: the Arrow file was cut short" in refusal("saved")

    frame.to_csv(tmp_path / "text.parquet", index=False)
    assert 'text.parquet: is not a Parquet or Arrow file, for it begins with "text,label"' in (
        refusal("text.parquet")
    )
    (tmp_path / "lfs.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "lfs.parquet: is a Git LFS pointer" in refusal("lfs.parquet")

    (tmp_path / "mixed").mkdir()
    labelled(frame).to_parquet(tmp_path / "mixed/0.parquet")
    labelled(frame, sorted(CLASSES)).to_parquet(tmp_path / "mixed/1.parquet")
    assert '1.parquet: column "label" has the classes high, low, mid, but in' in refusal("mixed")

    frame.loc[6, "label"] = -1
    labelled(frame).to_parquet(tmp_path / "test.parquet")
    assert "test.parquet: row 7: the label is -1 or null" in refusal("test.parquet")
